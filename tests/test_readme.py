"""The README's examples run as pasted, but for the port."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.server import Server

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def blocks(language, page=README):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def run(command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_the_curl_example_gives_the_answer_that_is_shown(tmp_path):
    (example,) = (block for block in blocks("sh") if "curl" in block)
    with Server(tmp_path / "data", fresh=True) as server:
        output = run(["sh", "-ec", example.replace("http://127.0.0.1:8000", server.url)], tmp_path)
    job, end = json.JSONDecoder().raw_decode(output)
    assert job["status"] == "succeeded"
    assert [json.loads(output[end:])] == [json.loads(block) for block in blocks("json")]


def test_the_python_example_prints_what_its_comment_says(tmp_path):
    (example,) = blocks("python")
    output = run([sys.executable, "-c", example], tmp_path)
    assert output.splitlines()[-1] == example.rsplit("# ", 1)[1].strip()


def test_the_examples_of_the_python_page_run(tmp_path):
    examples = blocks("python", (ROOT / "docs" / "python.md").read_text())
    assert run([sys.executable, "-c", "\n".join(examples)], tmp_path).startswith("[True] [[")
