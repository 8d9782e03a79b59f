"""Answering requests with a trained model."""

from cattree.data.sources.columnar_json import read_columnar
from cattree.data.sources.json_scan import outline_of
from cattree.drift.baseline import Baseline, Bins
from cattree.internal.served_model import ServedModel
from cattree.model import ReadRows
from cattree.runtime.threads import available_threads
from cattree.warmup import warm_json, warm_prediction

__all__ = [
    "Baseline",
    "Bins",
    "ReadRows",
    "ServedModel",
    "available_threads",
    "outline_of",
    "read_columnar",
    "warm_json",
    "warm_prediction",
]
