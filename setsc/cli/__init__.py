"""The `setsc` command. Nothing here imports torch or scikit-learn until a command runs."""

import gc
import glob
import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from setsc.cli import calibrate, classify, deploying, inspecting, label, project, sample
from setsc.cli.command import command
from setsc.cli.eval import evaluate
from setsc.cli.terminal import out, say
from setsc.messages import counted, size_text
from setsc.scoring.cache import ScoreCache, default_path
from setsc.scoring.prompts import built_in, load_prompt

# Rows are made by the million and hold no cycles, so the usual 700 would only cost time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every stored score.")] = False,
) -> None:
    """Show the size of the score cache, or clear it."""
    with closing(ScoreCache(default_path())) as store:
        if clear:
            store.clear()
            say("Cleared.", console=out)
        scorers, pairs, embeddings, size = store.contents()
    say(f"{store.path}: {size_text(size)}", console=out)
    stored = f"{counted(pairs, 'pair')} and {counted(embeddings, 'embedding')}"
    say(f"{stored}, from {counted(scorers, 'scorer')}.", console=out)


def prompts() -> None:
    """List the prompt templates."""
    for prompt in map(load_prompt, built_in()):
        say(f"{prompt.name}: {prompt.about}", "bold", out)
        say(f"  question    {prompt.question}", console=out)
        say(f"  hypothesis  {prompt.hypothesis}", console=out)


class _NoTypes:
    """Help without the <bool> and <list[str]> that some releases of typer print."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for each in parameters:
            if getattr(each, "is_flag", True):  # Arguments have no such attribute.
                each.display_type_rich = lambda ctx: None
        return parameters


class _Command(_NoTypes, TyperCommand): ...


class _Group(_NoTypes, TyperGroup): ...


app = typer.Typer(
    cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)

# Each command in its order, with the flags that its --help opens with.
_COMMANDS: dict[str, list[tuple[Callable[..., None], str]]] = {
    "A project, in order": [
        (project.init, "labels text_columns by model within"),
        (label.label, "labels no_browser"),
        (calibrate.calibrate, "labels output within model"),
        (classify.classify, "texts label labels profile_file output report by"),
        (project.add, "unique"),
        (project.status, "as_json"),
    ],
    "More": [
        (sample.sample, "labels limit questions about output"),
        (inspecting.discover, "output since"),
        (evaluate, "profile_file dev_file model report"),
        (inspecting.explain, "texts label profile_file"),
        (inspecting.diagnose, "labels model"),
        (deploying.distill, "profile_file student output"),
        (deploying.export, "folder"),
        (deploying.serve, "profile_file port"),
        (prompts, ""),
        (cache, ""),
    ],
}
for _panel, _members in _COMMANDS.items():
    for _function, _usual in _members:
        _name = "eval" if _function is evaluate else _function.__name__
        _wrapped = command(_function, _name, _usual.split())
        app.command(_name, cls=_Command, rich_help_panel=_panel)(_wrapped)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"setsc {version('setsc')}")
        raise typer.Exit


@app.callback()
def _setsc(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Give each text any number of your labels, with no training.

    \b
    setsc init tickets.xlsx --labels labels.csv
    setsc label        200 random rows
    setsc calibrate
    setsc label        questions, on the labels that need them
    setsc calibrate
    setsc classify     labelled.xlsx, summary.csv and report/

    Or try: setsc classify --text "I was charged twice" -l billing -l crashes
    """


def expanded(arguments: list[str]) -> list[str]:
    """Windows' shells leave * and ~ to the program, which must not touch them in a user's words."""
    found = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if before in ("--text", "-l", "--label", "--prompt", "--otherwise", "--new-label"):
            found.append(argument)
        else:
            is_at_home = re.match(r"~([/\\]|$)", argument)
            path = str(Path(argument).expanduser()) if is_at_home else argument
            found += sorted(glob.glob(path)) or [path]  # noqa: PTH207
    return found


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = expanded(sys.argv[1:]) if os.name == "nt" else sys.argv[1:]
    app(arguments, prog_name="setsc", windows_expand_args=False)
