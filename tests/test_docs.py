"""The examples of the README and the docs run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def script(page):
    """The page's examples in order, each at its own line numbers so that a traceback points into the page."""
    text, code = page.read_text("utf-8"), ""
    for example in EXAMPLE.finditer(text):
        code += "\n" * (text.count("\n", 0, example.start(1)) - code.count("\n")) + example[1]
    return code


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    # In a process of its own, as a reader would run it: an example may configure JAX before it starts.
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PYTHONUTF8", "1")
    path = tmp_path / f"{page.stem}_examples.py"
    path.write_text(script(page), "utf-8")
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    links = RELATIVE_LINK.findall(FENCED.sub("", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []
