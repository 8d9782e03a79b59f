"""The kinds of job. A new one is a file here with a subclass of `Kind`, listed in `KINDS`."""

from typing import Any

from cattree_service.jobs.kinds.kind import Kind
from cattree_service.jobs.kinds.scoring import Scoring
from cattree_service.jobs.kinds.training import Training

KINDS: dict[str, type[Kind[Any]]] = {kind.workflow: kind for kind in (Training, Scoring)}
