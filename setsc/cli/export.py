"""`setsc export`"""

import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, next_steps, reports
from setsc.cli.options import OUTPUT
from setsc.cli.terminal import say
from setsc.errors import SetscError, UsageError
from setsc.files.write.atomic import replacing, write_text
from setsc.files.write.writers import to_json
from setsc.profile.recipe import Recipe

log = logging.getLogger(__name__)

_FILES = ("model.onnx", "tokenizer.json", "labels.json")


def export(
    *,
    profile_file: Annotated[
        Path, typer.Argument(metavar="PROFILE", help="A static student's.", show_default=False)
    ],
    folder: Annotated[
        Path, OUTPUT("-o", "--output", metavar="DIR", help="The folder to write (exported).")
    ] = Path("exported"),
) -> None:
    """Write a static student as ONNX, to run without setsc."""
    profile = inputs.saved_profile(profile_file)
    assert profile
    static = profile.recipe.static
    if not static:
        raise UsageError(
            f"Only a static student can be exported, and {profile_file} is not one. Teach one "
            f"with: {next_steps.teach_static(profile_file, profile)}"
        )
    if not find_spec("onnx"):
        raise SetscError("Exporting needs the onnx package. Install it with: pip install onnx")
    from setsc.models.static.exporting import as_onnx

    reports.prepare(folder, _FILES, [profile_file])
    model, tokenizer, labels = (folder / name for name in _FILES)
    with replacing(model) as draft:
        draft.write_bytes(as_onnx(static.table))
    write_text(tokenizer, static.table.definition)
    thresholds = zip(profile.names, profile.rule.thresholds.tolist(), strict=True)
    listed = [{"name": name, "threshold": threshold} for name, threshold in thresholds]
    write_text(labels, to_json(listed, indent=1) + "\n")
    for what in _left_out(profile.recipe):
        log.warning("The export leaves out %s", what)
    say(f"Wrote {model}, {tokenizer.name} and {labels.name}.")
    say("A label applies where its probability reaches its threshold.")


def _left_out(recipe: Recipe) -> Iterator[str]:
    if recipe.clean:
        yield "--clean. Take HTML and quoted replies out of a text first."
    if recipe.constraints.links:
        yield "parents. It may give a child without its parent, and their probabilities may differ."
    if recipe.constraints.groups:
        yield "groups. It may give several labels of one, and their probabilities may differ."
    if recipe.otherwise:
        yield f"--otherwise. Give {recipe.otherwise!r} to a text that gets no label."
