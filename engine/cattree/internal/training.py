"""Training, for the process that runs a job."""

from cattree.training import fit
from cattree.warmup import warm_training

__all__ = ["fit", "warm_training"]
