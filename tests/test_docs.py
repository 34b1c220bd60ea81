"""The docs' examples run, on tiny models and the top of each example file."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from setsc.cli import app
from setsc.models import hub
from tests.support import EXAMPLES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STAND_INS = {"deberta": "llada", "llada": "llada", "minilm": "embedder", "mpnet": "embedder"}


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("setsc ")]


@pytest.fixture
def small_checkout(tiny, monkeypatch):
    Path("examples").mkdir()
    for file in EXAMPLES.iterdir():
        Path("examples", file.name).write_bytes(b"\n".join(file.read_bytes().split(b"\n")[:19]))
    find, folders = hub.find, {alias: str(tiny(name)) for alias, name in STAND_INS.items()}
    monkeypatch.setattr(hub, "find", lambda name, *more: find(folders.get(name, name), *more))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(small_checkout, setsc, page):
    for arguments in commands(page):
        result = setsc(*arguments)
        assert result.stdout or "Wrote" in result.stderr


def test_the_python_examples_run(small_checkout):
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert names["labelled"].column_names == ["text", "predicted_labels", "probabilities"]


def test_every_flag_is_documented():
    said = set(re.findall(r"--[\w-]+", "".join(page.read_text("utf-8") for page in PAGES)))
    for command in typer.main.get_command(app).commands.values():
        assert {flag for p in command.params for flag in p.opts if flag.startswith("--")} <= said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub("['?]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
