"""Loss with default params, over the peers' loss on the same folds.

python -m benchmarks.accuracy [--only tree|boosting|text|splits] [NAME ...]

The peers' losses are the recorded ones. On the large tables CatBoost and LightGBM also run here,
for their CPU time, unless --no-peers is given.
"""

import argparse
import io
import statistics
import tempfile
import time
from pathlib import Path

import cattree
from benchmarks import peers, uses
from benchmarks.printing import print_table
from benchmarks.tables import LARGE, catalogue, load, losses, recorded_peers
from cattree.runtime.threads import available_threads
from cattree.warmup import warm_training

TREE_PEERS = ("sklearn_tree", "ydf_cart", "j48", "rpart")
SEPARABLE = "mushroom"  # every loss is zero, so it has no ratio


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def our_loss(table, algorithm, metric):
    """The mean loss over the table's folds, and the last fold's model and CPU seconds."""
    found = []
    for index in table.scored_folds:
        train, test = table.fold(index)
        model, seconds = timed(
            cattree.train, train, **table.options, params={"algorithm": algorithm}
        )
        answer = model.predict(test)
        answers = answer.predictions if answer.classes is None else answer.probabilities
        found.append(losses(test[table.target], answers, answer.classes)[metric])
    return statistics.mean(found), model, seconds


def tree_row(table, recorded, _):
    metric = "rmse" if table.task == "regression" else "brier"
    loss, model, _ = our_loss(table, "tree", metric)
    best = min(recorded[peer][metric] for peer in TREE_PEERS if peer in recorded)
    leaves = sum(node["split"] is None for node in model.tree()["nodes"])
    return {"Loss": loss, "Over the best peer's": loss / best, "Leaves": leaves}


def boosting_row(table, recorded, run_peers):
    metric = "rmse" if table.task == "regression" else "logloss"
    loss, model, seconds = our_loss(table, "boosting", metric)
    reference = recorded.get("catboost", recorded["lightgbm"])[metric]
    row = {
        "Loss": loss,
        "Over CatBoost's": loss / reference,
        "LightGBM's over CatBoost's": recorded["lightgbm"][metric] / reference,
    }
    if len(table.frame) < LARGE or not run_peers:
        return row
    train, threads = table.fold()[0], available_threads()
    peer, peer_seconds = timed(peers.fit_catboost, table, train, threads)
    _, light_seconds = timed(
        peers.fit_lightgbm, table, train, threads, 5000, stop_early=True, learning_rate=0.05
    )
    model.save(ours := io.BytesIO())
    with tempfile.TemporaryDirectory() as folder:
        peer.save_model(theirs := f"{folder}/model.cbm")
        peer_bytes = Path(theirs).stat().st_size
    return row | {
        "CPU s": seconds,
        "CPU over CatBoost's": seconds / peer_seconds,
        "LightGBM's CPU over CatBoost's": light_seconds / peer_seconds,
        "File over CatBoost's": ours.tell() / peer_bytes,
    }


def main():
    parts = {"tree": tree_row, "boosting": boosting_row}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tables or cases; all of them by default")
    parser.add_argument("--only", choices=[*parts, *uses.KINDS])
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    names = dict.fromkeys(parts, sorted(catalogue().keys() - {SEPARABLE}))
    names |= {part: uses.case_names(part) for part in uses.KINDS}
    if arguments.only:
        names = {arguments.only: names[arguments.only]}
    known = {name for listed in names.values() for name in listed}
    if unknown := set(arguments.names) - known:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(sorted(known))}")
    recorded = recorded_peers()
    warm_training()
    for part, listed in names.items():
        chosen = [name for name in listed if name in (arguments.names or known)]
        if chosen and part in uses.KINDS:
            print_table({name: uses.case_row(name) for name in chosen}, "Case")
        elif chosen:
            row_of = parts[part]
            print_table({n: row_of(load(n), recorded[n], not arguments.no_peers) for n in chosen})


if __name__ == "__main__":
    main()
