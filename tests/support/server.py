"""Real `cattree serve` and `cattree worker` processes for tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support import forks

# Long enough to compile every kernel on a busy machine.
PATIENCE = 300
PROGRAM = Path(sys.executable).with_name("cattree")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=PATIENCE, interval=0.05):
    """Poll `condition` and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s: {condition}"
        time.sleep(interval)
    return value


class Server:
    """One command in its own process group. Keywords are settings: `max_wait=5`.

    with Server(tmp_path, "serve", "--no-worker", api_keys="secret") as server:
        server.http.get("/models")

    Its processes are forks, unless it has `fresh=True`, a launcher, or an environment that a fork
    cannot take. Ask for fresh ones to test what they import, their memory, or what they inherit.
    """

    def __init__(
        self,
        data_dir,
        *arguments,
        port=None,
        env=None,
        launcher=(),
        program=PROGRAM,
        fresh=False,
        **settings,
    ):
        self.fresh = fresh or bool(launcher)
        self.data_dir = Path(data_dir)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = self.data_dir.with_name(f"{self.data_dir.name}-{self.port}.log")
        self.command = [
            *launcher,
            str(program),
            *(arguments or ["serve"]),
            "--port",
            str(self.port),
        ]
        # A niced job would starve while other programs keep the machine busy.
        settings = {"data_dir": self.data_dir, "job_niceness": 0, **settings}
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith("CATTREE_")},
            **{k: v for k, v in os.environ.items() if k == "CATTREE_CACHE_DIR"},
            **{f"CATTREE_{name.upper()}": str(value) for name, value in settings.items()},
            **(env or {}),
        }
        self.process = None
        self.http = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self, *, wait=True):
        with self.log_path.open("ab") as log:
            self.process = forks.start(
                self.command,
                env=self.env,
                fresh=self.fresh,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        # With a limit on idle connections, httpx may close one that another thread has just taken.
        self.http = httpx.Client(
            base_url=self.url, timeout=PATIENCE + 30, trust_env=False, limits=httpx.Limits()
        )
        if wait:
            try:
                wait_until(self.is_ready)
            except BaseException:
                self.kill()
                raise
        return self

    def is_ready(self):
        assert self.process.poll() is None, f"The process ended:\n{self.log}"
        try:
            return self.http.get("/health/ready").status_code == 200
        except httpx.TransportError:
            return False

    def descendants(self):
        """The group's other processes. A fork is no child of the process that asked for it."""
        found = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(pid) == self.process.pid != pid:
                    found.append(psutil.Process(pid))
        return found

    def send_signal(self, number):
        """Signal the whole group, as when a container is frozen or killed."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self):
        """Send SIGTERM to the first process alone, as Docker does, and return its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        if self.http is not None and not self.http.is_closed:
            self.send_signal(signal.SIGKILL)
            self.process.wait()
            self.http.close()

    def train(self, model, rows=None, target="y", **fields):
        """Train to the end, and return the job that succeeded."""
        body = {"model": model, "target": target, **({"rows": rows} if rows else {}), **fields}
        answer = self.http.post("/train", params={"wait": PATIENCE}, json=body)
        assert answer.status_code == 200, f"{answer.text}\n{self.log[-3000:]}"
        assert answer.json()["status"] == "succeeded"
        return answer.json()

    def predict(self, model, rows, **fields):
        answer = self.http.post("/predict", json={"model": model, "rows": rows, **fields})
        assert answer.status_code == 200, answer.text
        return answer.json()

    def finished(self, job_id):
        """Wait for a job to end, in any way, and return it."""
        answer = self.http.get(f"/jobs/{job_id}", params={"wait": PATIENCE})
        assert answer.status_code == 200, f"{answer.text}\n{self.log[-3000:]}"
        return answer.json()
