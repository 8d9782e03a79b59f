"""Installs the service outside the checkout, trains on adult over HTTP, and predicts its test fold.

python -m deploy.check_install [--python PROGRAM] SOURCE ...

A source is `wheel`, built from the working tree, or a commit to install from the repository's git
URL. All must predict the same classes. CATTREE_TEST_DATA must name the folder that holds adult.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import tables
from deploy.install import Installer
from tests.support.server import Server

ROOT = Path(__file__).parents[1]
LEAST_ACCURACY = 0.855


def requirement_of(source, folder):
    if source != "wheel":
        commit = subprocess.check_output(["git", "rev-parse", source], text=True).strip()
        return f"cattree @ git+{ROOT.as_uri()}@{commit}"
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def install(source, python, folder):
    """Returns the `cattree` command of a new environment in `folder`."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    Installer(folder / "venv").install(requirement_of(source, folder))
    return folder / "venv" / "bin" / "cattree"


def predictions_of(source, python, table, folder):
    program = install(source, python, folder)
    train, test = table.fold()
    outside = ["env", "-C", folder, "-uPYTHONPATH", "-uPYTHONDONTWRITEBYTECODE"]
    with Server(folder / "data", launcher=outside, program=program) as server:
        server.train("adult", records(train), **table.options)
        answer = server.predict("adult", records(test.drop(columns=table.target)))
    return np.array(answer["predictions"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    os.chdir(ROOT)
    table = tables.load("adult")
    truth = table.fold()[1][table.target].to_numpy()
    first = None
    for source in arguments.sources:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            predictions = predictions_of(source, arguments.python, table, Path(folder))
        first = predictions if first is None else first
        accuracy, differing = np.mean(predictions == truth), np.sum(predictions != first)
        print(f"{source}: accuracy {accuracy:.4f}, and {differing} rows differ from the first")
        if accuracy < LEAST_ACCURACY or differing:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
