import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support.command import PROGRAM
from tests.support.programs import find_program
from tests.support.server import Server, wait_until

ROOT = Path(__file__).parents[2]
EXPORT = ROOT / "tests" / "client" / "export-format-1.zip"
STRANGER = 54_321


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


def install_wheel(folder):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def as_a_stranger():
    """Root can become a user who has no name. It may still read, as Python may lie under /root."""
    if os.geteuid() != 0:
        return []
    ids = [f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return [find_program("setpriv"), *ids, *reading]


def test_the_wheel_holds_every_source_file(tmp_path):
    def files(*folders):
        paths = (path.relative_to(folder) for folder in folders for path in folder.glob("*/**/*.*"))
        return {path for path in paths if "__pycache__" not in path.parts}

    assert files(ROOT / "engine", ROOT / "service") <= files(install_wheel(tmp_path))


def test_an_unknown_user_with_no_home_serves_from_a_read_only_install(open_folder):
    site = install_wheel(open_folder)
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    environment = {
        "PYTHONPATH": str(site),
        "TMPDIR": str(open_folder),
        "CATTREE_PORT": "tcp://10.0.0.1:8000",  # As Kubernetes sets it.
    }
    homeless = ["env", "-C", site, "-uHOME", "-uXDG_CACHE_HOME", "-uCATTREE_CACHE_DIR"]
    launcher = [*as_a_stranger(), *homeless]
    with Server(open_folder / "data", env=environment, launcher=launcher) as server:
        # Training would first compile its kernels, which takes a minute, so import a model.
        command = [*launcher, PROGRAM, "import", EXPORT, "--model=churn"]
        subprocess.run(command, env=server.env, check=True)
        assert server.predict("churn", [{"plan": "free"}])["predictions"] == [True]
        assert psutil.Process(server.process.pid).uids().real != 0
        wait_until(lambda: "is taking jobs" in server.log)
        assert any(kernel.stat().st_size for kernel in server.data_dir.glob("cache/cattree/*/*"))
