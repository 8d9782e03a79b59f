"""Installs the checkout into a virtual environment, for make. Needs only the standard library.

uv is many times as quick as pip, but does not read pip's settings. So it is used where those can
be passed on to it, and pip does the work if they cannot be, or if uv fails.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

CONSTRAINTS = "constraints.txt"
COMPILER_NEEDS = ["joblib", "numba", "pydantic"]
# Each setting's variable for uv, and the separator of its values there if it has several.
UV_VARIABLES = {
    "cert": ("SSL_CERT_FILE", None),
    "constraint": ("UV_CONSTRAINT", " "),
    "default-timeout": ("UV_HTTP_TIMEOUT", None),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "index-url": ("UV_DEFAULT_INDEX", None),
    "no-cache-dir": ("UV_NO_CACHE", None),
    "timeout": ("UV_HTTP_TIMEOUT", None),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}
# These do not affect what is installed, or where it comes from.
IGNORED_SETTINGS = {
    "break-system-packages",
    "cache-dir",
    "config-file",
    "disable-pip-version-check",
    "no-input",
    "progress-bar",
    "retries",
    "root-user-action",
}


class Installer:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin" / "python"
        if not self.python.exists():
            venv.create(folder, symlinks=True)
        self.pip = [sys.executable if find_spec("pip") else self.python, "-m", "pip"]
        if not find_spec("pip"):  # This takes longer than uv needs for everything.
            subprocess.run([self.python, "-m", "ensurepip"], check=True)
        self.uv_environment = uv_environment(self.pip_settings())
        self.uv = self.uv_environment and self.find_uv()

    def install(self, *requirements):
        target = ["--python", self.python]
        if self.uv:
            command = [self.uv, "pip", "install", *target, "pip", *requirements]
            if subprocess.call(command, env=self.uv_environment) == 0:
                return
            print("uv failed, so pip takes over.", file=sys.stderr)
            self.uv = None
        if status := pip_install([*self.pip, *target], "pip", *requirements):
            sys.exit(status)

    def pip_settings(self):
        listing = subprocess.check_output([*self.pip, "config", "list"], text=True)
        return {
            name.removeprefix(section): ast.literal_eval(value)
            for section in ("global.", "install.", ":env:.")  # In pip's order of precedence.
            for name, _, value in (line.partition("=") for line in listing.splitlines())
            if name.startswith(section)
        }

    def find_uv(self):
        fetched = self.folder / "uv"
        path = os.pathsep.join([os.environ.get("PATH", ""), str(fetched / "bin")])
        if not shutil.which("uv", path=path):
            pip_install(self.pip, "--quiet", "--only-binary=uv", f"--target={fetched}", "uv")
        return shutil.which("uv", path=path)


def pip_install(pip, *arguments):
    options = ["--disable-pip-version-check", "--root-user-action=ignore", "-c", CONSTRAINTS]
    return subprocess.call([*pip, "install", *options, *arguments])


def uv_environment(settings):
    """The environment in which uv follows these settings of pip's, or None if there is none."""
    settings = settings | {"constraint": f"{settings.get('constraint', '')} {CONSTRAINTS}"}
    # Like pip, look in every index: the first may have a wheel for another Python only.
    environment = {"UV_INDEX_STRATEGY": "unsafe-best-match", **os.environ}
    for name, value in settings.items():
        if name in UV_VARIABLES:
            variable, separator = UV_VARIABLES[name]
            environment[variable] = separator.join(value.split()) if separator else value
        elif name not in IGNORED_SETTINGS:
            print(f"Installing with pip, as uv cannot follow its setting {name}.", file=sys.stderr)
            return None
    return environment


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extra", help="one of the extras in pyproject.toml")
    arguments = parser.parse_args()

    installer = Installer(arguments.folder)
    installer.install(*COMPILER_NEEDS)
    # A first job waits longest for this kernel. It compiles on while the server starts.
    subprocess.Popen(
        [installer.python, "-m", "cattree.warmup", "--grower"],
        env=os.environ | {"PYTHONPATH": "engine"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    installer.install("--editable", f".[{arguments.extra}]" if arguments.extra else ".")


if __name__ == "__main__":
    main()
