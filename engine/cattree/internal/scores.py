"""Scores in words, and safe text. This does not import numba, so the command line can use it."""

from cattree.explain.score_wording import METRIC_NAMES, coverage_text, held_out_text, interval_text
from cattree.explain.wording import number_text, printable

__all__ = [
    "METRIC_NAMES",
    "coverage_text",
    "held_out_text",
    "interval_text",
    "number_text",
    "printable",
]
