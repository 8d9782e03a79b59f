"""Loss with default params, over the peers' loss on the same folds.

python -m benchmarks.accuracy [--only tree|boosting] [TABLE ...]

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
from benchmarks import peers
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


def print_table(rows):
    headings = list(max(rows.values(), key=len))
    means = {
        heading: statistics.geometric_mean(row[heading] for row in rows.values() if heading in row)
        for heading in headings
        if "over" in heading.lower()
    }
    print(f"\n| Table | {' | '.join(headings)} |\n" + "|---" * (len(headings) + 1) + "|")
    for name, row in {**rows, "**Geometric mean**": means}.items():
        cells = [
            "" if heading not in row else format(row[heading], ".3f" if heading in means else ".5g")
            for heading in headings
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parts = {"tree": tree_row, "boosting": boosting_row}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    names = arguments.tables or sorted(catalogue().keys() - {SEPARABLE})
    recorded = recorded_peers()
    warm_training()
    for row_of in [parts[arguments.only]] if arguments.only else parts.values():
        print_table({n: row_of(load(n), recorded[n], not arguments.no_peers) for n in names})


if __name__ == "__main__":
    main()
