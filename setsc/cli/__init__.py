"""The `setsc` command. Nothing here imports torch or scikit-learn until a command runs."""

from importlib.metadata import version
from typing import Annotated

import typer

from setsc.cli import (
    cache,
    calibrate,
    classify,
    diagnose,
    distill,
    evaluate,
    explain,
    prompts,
    sample,
)
from setsc.cli.command import command

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

app.command()(command(classify.classify))
app.command()(command(sample.sample))
app.command()(command(calibrate.calibrate))
app.command("eval")(command(evaluate.evaluate))
app.command()(command(explain.explain))
app.command()(command(diagnose.diagnose))
app.command()(command(distill.distill))
app.command()(command(prompts.prompts))
app.command()(command(cache.cache))


def _show_version(asked: bool) -> None:
    if asked:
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

    Try: setsc classify --text "Charged twice, and the app crashes" -l billing -l bug -l praise
    """


def main() -> None:
    app(prog_name="setsc")
