"""What counting for live drift adds to the CPU time of POST /predict, on one core.

python -m benchmarks.counting [--seconds 6] [TABLE ...]

The server and wrk are as in `serving.py`. Each block of requests with counting is set against the
mean of the two beside it, which have none, and the median of those ratios is taken.
"""

import argparse
import math
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.serving import BOOSTING, TABLES, on_core, run_wrk, training_body, write_bodies
from tests.support.server import Server

MOST = 0.05
SECONDS = 6
REQUESTS_A_BLOCK = {1: 100, 1000: 10}  # by their rows


@dataclass(frozen=True)
class Cost:
    rows: int
    share: float
    low: float
    high: float

    def __str__(self):
        return f"**{self.share:.1%}** ({self.low:.1%} to {self.high:.1%})"


def median_excess(blocks):
    """The even blocks' over the odd ones', with a 95% interval from the order of the ratios."""
    ratios = sorted(
        2 * on / (before + after) - 1
        for before, on, after in zip(blocks[1::2], blocks[2::2], blocks[3::2], strict=False)
    )
    outside = max(int(len(ratios) / 2 - math.sqrt(len(ratios))), 0)
    return statistics.median(ratios), ratios[outside], ratios[-1 - outside]


def measure(name, seconds=SECONDS):
    _, body, rows = training_body(name)
    with tempfile.TemporaryDirectory() as folder:
        data, bodies = Path(folder, "data"), Path(folder, "bodies")
        with Server(data) as trainer:
            trainer.train(**body, params=BOOSTING)
        launcher, program = [*on_core(0), sys.executable, "-m"], "benchmarks.counting_server"
        with Server(data, launcher=launcher, program=program, access_log=False) as server:
            for size, block in REQUESTS_A_BLOCK.items():
                write_bodies(bodies, name, rows, size)
                run_wrk(server.url, bodies, 1)
                server.http.get(f"/blocks/{block}")
                run_wrk(server.url, bodies, seconds)
                yield Cost(size, *median_excess(server.http.get(f"/blocks/{block}").json()))


def report(tables, seconds=SECONDS):
    """Print the table, and return the lines that cost too much."""
    print(f"| Counting for live drift | At most | {' | '.join(tables)} |")
    print("|---" * (2 + len(tables)) + "|")
    missed = []
    for costs in zip(*[list(measure(name, seconds)) for name in tables], strict=True):
        title = f"Added to `/predict`, {costs[0].rows:,} row{'s' * (costs[0].rows > 1)}"
        print(f"| {title} | {MOST:.0%} | {' | '.join(map(str, costs))} |", flush=True)
        missed += [title] * any(cost.share > MOST for cost in costs)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seconds", type=int, default=SECONDS)
    arguments = parser.parse_args()
    report(arguments.tables, arguments.seconds)


if __name__ == "__main__":
    main()
