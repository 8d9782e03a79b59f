"""Child processes that parse large uploads. In the API process, that would hold the GIL."""

import threading
from typing import Any

import anyio.to_thread

from cattree_service.jobs.child import Child, ChildDied
from cattree_service.problems import Problem
from cattree_service.settings import Settings

_AT_ONCE = 2


class UploadReaders:
    """Children start when they are first needed, and one stays for the next upload."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[Child] = []
        self._limiter = anyio.CapacityLimiter(_AT_ONCE)

    async def run(self, task: str, **arguments: Any) -> Any:
        return await anyio.to_thread.run_sync(self._run, task, arguments, limiter=self._limiter)

    def _run(self, task: str, arguments: dict[str, Any]) -> Any:
        try:
            child = self._idle.pop()
        except IndexError:
            child = Child(self._settings)
        try:
            return child.run(task, arguments, stop=threading.Event())
        except ChildDied as death:
            raise Problem(
                "memory_limit_exceeded",
                f"The process reading this body died ({death}). The usual cause is a lack of "
                "memory: send less at once, or give the server more.",
            ) from None
        finally:
            if self._idle:
                child.kill()
            else:
                self._idle.append(child)
