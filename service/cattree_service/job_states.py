"""The states of a job, as the worker, the store and the client all name them."""

from typing import Literal

from cattree.results import Stage

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# What a job that has not ended is doing. The engine's own stages lie in the middle.
JobStage = Literal["waiting", "compiling", Stage, "saving"]
