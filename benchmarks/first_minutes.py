"""Seconds from a fresh clone to the first prediction, with `make run` and the README's example.

python -m benchmarks.first_minutes [COMMIT ...]

Each commit starts with no download cache, no compiled kernels and no uv, and HEAD comes last.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.server import free_port, wait_until

ROOT = Path(__file__).parents[1]


def newcomers_environment(folder):
    programs = os.environ["PATH"].split(os.pathsep)
    ours = ("CATTREE_", "PYTHONPATH", "VIRTUAL_ENV", "OMP_", "OPENBLAS_NUM")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "PATH": os.pathsep.join(each for each in programs if not Path(each, "uv").exists()),
        "PYTHON": str(Path(sys.base_prefix, "bin", "python3")),
        **{
            name: str(folder / name) for name in ("XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR")
        },
    }


def is_listening(client):
    with suppress(httpx.TransportError):
        return client.get("/health/live").is_success
    return False


def first_prediction(commit, folder):
    """The seconds until the install has ended, the server listens, and it has predicted."""
    clone, log, port = folder / "clone", folder / "log", free_port()
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
    example = re.search(r"```sh\n(curl .*?)```", (clone / "README.md").read_text(), re.DOTALL)[1]
    example = example.replace("127.0.0.1:8000", f"127.0.0.1:{port}")
    environment = newcomers_environment(folder)

    started = time.time()
    with log.open("wb") as output:
        make = subprocess.Popen(
            ["make", "run", f"ARGS=--port {port}"],
            cwd=clone,
            env=environment,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            wait_until(lambda: make.poll() is not None or is_listening(client), 900, interval=0.2)
        if make.poll() is not None:
            raise SystemExit(log.read_text())
        listening = time.time()
        answers = subprocess.check_output(["sh", "-ec", example], env=environment, text=True)
        predicted = time.time()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(make.pid, signal.SIGKILL)
        make.wait()
    _, end_of_job = json.JSONDecoder().raw_decode(answers)
    if "predictions" not in json.loads(answers[end_of_job:]):
        raise SystemExit(answers)
    installed = (clone / ".venv" / ".installed").stat().st_mtime
    return [moment - started for moment in (installed, listening, predicted)]


def main():
    print(
        "| Commit | Installed | Listening | First prediction | Over the first |\n"
        + "|---" * 5
        + "|"
    )
    first = None
    for name in [*sys.argv[1:], "HEAD"]:
        commit = subprocess.check_output(["git", "rev-parse", name], cwd=ROOT, text=True).strip()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            seconds = first_prediction(commit, Path(folder))
        first = first or seconds[-1]
        cells = " | ".join(f"{each:.0f} s" for each in seconds)
        print(f"| {name} | {cells} | {seconds[-1] / first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
