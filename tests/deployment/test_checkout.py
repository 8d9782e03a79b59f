"""What git and the installer make of a clone."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from deploy.install import Installer
from tests.support.programs import find_program

ROOT = Path(__file__).parents[2]


def git(folder, *arguments):
    """With the setting that git has on Windows, and none of the user's."""
    return subprocess.check_output(
        [find_program("git"), "-c", "core.autocrlf=true", "-c", "core.safecrlf=false", *arguments],
        cwd=folder,
        env={"GIT_CONFIG_NOSYSTEM": "1"},
        text=True,
    )


def test_git_on_windows_changes_no_line_end_of_a_script_or_a_fixture(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    names = [name for name in git(ROOT, "ls-files", "-z").split("\0") if (ROOT / name).is_file()]
    files = {name: (ROOT / name).read_bytes() for name in names}
    files["tests/data/fixtures/saved-on-windows.csv"] = b"a,b\r\n1,2\r\n"
    source = tmp_path / "source"
    for name, content in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    git(source, "init", "--quiet")

    def changed_by_git(checkout):
        git(source, "read-tree", "--empty")
        git(source, "add", "--force", ".")
        git(source, "checkout-index", "--all", f"--prefix={checkout}/")
        return {name for name in files if (checkout / name).read_bytes() != files[name]}

    assert changed_by_git(tmp_path / "with") == set()
    del files[".gitattributes"]
    (source / ".gitattributes").unlink()
    at_risk = {"deploy/entrypoint.sh", ".ci/run", "tests/textbook/weather.csv"}
    assert changed_by_git(tmp_path / "without") > at_risk


@pytest.fixture
def askers(tmp_path, monkeypatch):
    """Points pip at an empty index on loopback, and yields the programs that ask it."""
    names = []

    class EmptyIndex(BaseHTTPRequestHandler):
        def do_GET(self):
            names.append(self.headers["User-Agent"].partition("/")[0])
            self.send_error(404)

    for name in os.environ:
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyIndex) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{index.server_port}/simple")
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        monkeypatch.chdir(ROOT)
        yield names
        index.shutdown()


def test_uv_asks_the_index_that_pip_is_set_to_and_pip_takes_over_if_it_fails(askers, tmp_path):
    assert shutil.which("uv")
    with pytest.raises(SystemExit):
        Installer(tmp_path / "venv").install("numba")
    assert list(dict.fromkeys(askers)) == ["uv", "pip"]


def test_uv_is_not_used_with_a_setting_that_it_cannot_be_given(askers, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_ONLY_BINARY", ":all:")
    assert not Installer(tmp_path / "venv").uv
