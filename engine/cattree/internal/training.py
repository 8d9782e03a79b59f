"""Training, for the process that runs a job."""

from cattree.runtime.kernel_cache import on_compiling
from cattree.training import fit
from cattree.warmup import TRAINING_STEPS

__all__ = ["TRAINING_STEPS", "fit", "on_compiling"]
