"""Scores in words. This does not import numba, so the command line can use it."""

from cattree.explain.score_wording import METRIC_NAMES, held_out_text, interval_text

__all__ = ["METRIC_NAMES", "held_out_text", "interval_text"]
