"""The time and memory of one piece of work, in a process that has done nothing else."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float  # of processor time
    peak_mib: float  # of the whole process
    added_mib: float  # that peak, less what the process held before the work


def _mib(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cost_of(work):
    """What `work()` returns, and its cost. Needs Linux, which can forget the peak so far."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _mib("VmRSS"), time.process_time()
    result = work()
    seconds, peak = time.process_time() - start, _mib("VmHWM")
    return result, Cost(seconds, peak, peak - before)


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
