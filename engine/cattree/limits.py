"""Bounds on a training table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    max_columns: int = 10_000
    max_classes: int = 1_000
    max_training_cells: int = 1_000_000_000
