"""What the worker needs of a kind of job. A task is what one attempt does: a job, or a part.

A child process imports the kinds as it starts, so they import the store and the engine late.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from cattree_service.job_states import JobStage
from cattree_service.problems import Problem
from cattree_service.settings import Settings

if TYPE_CHECKING:
    from cattree_service.jobs.queue import JobQueue
    from cattree_service.store import Store

T = TypeVar("T")
OnProgress = Callable[[JobStage, float], None]


class Task(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def attempts(self) -> int: ...


OwnTask = TypeVar("OwnTask", bound=Task)
Claimed = TypeVar("Claimed", covariant=True)


class Records(Protocol[Claimed]):
    """The rows that say what became of each task, as in `store/jobs.py`."""

    def due_ids(self) -> list[str]: ...
    def is_live(self, task_id: str, /) -> bool: ...
    def claim(self, task_id: str, owner: str, /) -> Claimed | None: ...
    def report(self, task_id: str, owner: str, stage: JobStage, progress: float, /) -> bool: ...
    def release(self, task_id: str, owner: str, /) -> None: ...
    def fail(self, task_id: str, owner: str, problem: Problem, /) -> bool: ...


class Running(Protocol):
    """The attempt, as a kind uses it."""

    owner: str

    def patiently(self, call: Callable[..., T], *arguments: object) -> T: ...
    def in_child(self, arguments: Mapping[str, Any]) -> Any: ...
    def stop_reporting(self) -> None: ...


class Kind(ABC, Generic[OwnTask]):
    workflow: ClassVar[str]
    """Its name in DBOS."""
    subject: ClassVar[str]
    """A task's name in the log."""

    def __init__(self, settings: Settings, store: "Store", queue: "JobQueue") -> None:
        self.settings, self.store, self.queue = settings, store, queue

    @property
    @abstractmethod
    def records(self) -> Records[OwnTask]: ...

    @abstractmethod
    def enqueue_if_due(self, task_id: str) -> None: ...

    @abstractmethod
    def work(self, task: OwnTask, attempt: Running, folder: Path) -> bool:
        """Do a claimed task and publish it. False if it was cancelled or taken over."""

    @staticmethod
    @abstractmethod
    def compute(settings: Settings, report: OnProgress, arguments: dict[str, Any]) -> Any:
        """What `attempt.in_child(arguments)` runs. The arguments and the result pass as JSON."""

    @abstractmethod
    def tidy(self, task: OwnTask, outcome: str, seconds: float) -> None:
        """Follows a task's end. `outcome` is succeeded or a problem's code."""

    @abstractmethod
    def expire(self) -> None:
        """Delete what is past its retention."""
