"""Running an application on uvicorn, from its start to a clean stop."""

import asyncio
import gc
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from cattree_service.gateway.connections import StalledConnections
from cattree_service.gateway.middleware import Gateway
from cattree_service.gateway.whole_answers import WholeAnswersProtocol
from cattree_service.settings import Settings
from cattree_service.web.errors import page_or_json

# Above the usual gateways', so that they close an idle connection first.
_KEEP_ALIVE = 75
_GRACE = 20
_TICK = 1
# Parsing a batch makes many containers and no cycles, so Python's default collects far too often.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# A prediction takes the GIL back from a busy thread several times, by default after 5 ms each.
_SWITCH_INTERVAL = 0.0005


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, client_timeout: float, on_signal: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._stalled = StalledConnections(client_timeout)
        self._on_signal = on_signal
        self._signalled = asyncio.Event()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again: a clean stop has status 0."""
        self.force_exit = self.should_exit
        self.should_exit = True
        asyncio.get_running_loop().call_soon_threadsafe(self._signalled.set)
        self._on_signal()

    async def main_loop(self) -> None:
        """uvicorn's wakes ten times a second to look for a signal, which costs idle CPU time."""
        while not await self.on_tick(0):  # Tick 0 updates the Date header.
            self._stalled.close_overdue(self.server_state.connections)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    await self._signalled.wait()


def run_server(
    app: ASGIApp,
    settings: Settings,
    host: str,
    listener: socket.socket,
    background: Callable[[], Coroutine[Any, Any, None]],
    on_signal: Callable[[], None] = lambda: None,
    at_exit: Callable[[], Coroutine[Any, Any, None]] | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT, or until `background` raises, which this then does too.

    `at_exit` follows the last request, unless a second signal has come.
    """
    config = uvicorn.Config(
        Gateway(app, settings, host, page_or_json),
        http=WholeAnswersProtocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_GRACE,
    )
    server = _Server(config, settings.client_timeout, on_signal)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
    sys.setswitchinterval(_SWITCH_INTERVAL)

    async def serve() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        working = asyncio.create_task(background())
        await asyncio.wait([serving, working], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
        await serving
        if at_exit and not server.force_exit:
            await at_exit()

    # Not asyncio.run, which would end by waiting for threads that a frozen database holds.
    loop = (config.get_loop_factory() or asyncio.new_event_loop)()
    loop.run_until_complete(serve())
