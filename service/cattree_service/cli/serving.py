"""`cattree serve` and `cattree worker`."""

import gc
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cattree_service.problems import SetupError

if TYPE_CHECKING:
    from cattree_service.settings import Settings

logger = logging.getLogger(__name__)

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(help="The port to listen on.", min=0, max=65_535)]


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave training to `cattree worker` processes.")
    ] = False,
) -> None:
    """Run the API and one training worker. Needs no other server."""
    with _process() as (settings, on_exit):
        from cattree_service.jobs.embedded import EmbeddedWorker

        # First of all, as a first job must wait for the kernels that the worker compiles.
        embedded = None if no_worker else EmbeddedWorker()
        if embedded:
            on_exit.callback(embedded.stop)

        from cattree_service.store import Store

        store = Store(settings)
        if embedded:
            store.jobs.on_change = store.batches.on_change = embedded.notify

        from cattree_service.app import create_app
        from cattree_service.server import run_server
        from cattree_service.serving.services import Services

        services = Services(settings, store)
        app = create_app(services)
        listener = _listen(host, port)
        _announce(listener, settings.root_path)
        hooks = services.run, services.release_waiters, services.drift.counts.save_at_exit
        run_server(app, settings, host, listener, *hooks)


def worker(host: Host = "127.0.0.1", port: Port = 8001) -> None:
    """Run a training worker alone, with its own health and metrics routes."""
    with _process() as (settings, on_exit):
        from cattree_service.jobs.pool import ChildPool

        children = ChildPool(settings)  # A child warms up while this process imports the rest.

        from anyio.to_thread import run_sync

        from cattree_service.app import create_worker_app
        from cattree_service.jobs.worker import Worker
        from cattree_service.server import run_server

        runner = Worker(settings, children)
        on_exit.callback(runner.stop)
        app = create_worker_app(runner)
        run_server(app, settings, host, _listen(host, port), partial(run_sync, runner.start))


@contextmanager
def _process() -> Iterator[tuple["Settings", ExitStack]]:
    """Set up, and in the end exit without waiting for threads that an outage may hold."""
    gc.disable()  # Imports make no garbage worth the search. `run_server` enables it again.
    from cattree_service.logs import configure_logging
    from cattree_service.settings import likely_mistakes, load_settings

    settings = load_settings()
    configure_logging()
    for mistake in likely_mistakes(settings):
        logger.warning("%s", mistake)
    if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
        # Or each new process would compile the kernels again, into a temporary folder.
        os.environ.setdefault("XDG_CACHE_HOME", str(settings.data_dir.resolve() / "cache"))
    status = 1
    try:
        with ExitStack() as on_exit:
            yield settings, on_exit
        status = 0
    except SetupError as error:
        print(f"Error: {error}", file=sys.stderr)
    except Exception as error:
        logger.exception("The server failed: %s", error)
    finally:
        sys.stderr.flush()
        os._exit(status)


def _announce(listener: socket.socket, root_path: str) -> None:
    """Tell a person which address to open. One that stands for all interfaces opens nowhere."""
    from cattree_service.logs import is_for_people

    if is_for_people():
        host, port = listener.getsockname()[:2]
        host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        logger.info("Open http://%s:%d%s/ in a browser. Ctrl-C stops it.", host, port, root_path)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SetupError(f"Cannot listen on {host}:{port}: {reason}.") from None
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    logger.info("Listening on http://%s:%d", shown, listener.getsockname()[1])
    return listener
