"""`setsc export`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from setsc.cli import inputs, next_steps, reports
from setsc.cli.options import OUTPUT
from setsc.cli.terminal import say
from setsc.errors import SetscError, UsageError
from setsc.files import ours
from setsc.files.write.atomic import replacing, write_text
from setsc.files.write.writers import to_json
from setsc.labels import Label
from setsc.profile import Profile

_OF_A_LABEL = ("parent", "one_of", "at_most_one_of")
_FILES = {"model.onnx": ours.ONNX, "tokenizer.json": ours.TOKENIZER, "labels.json": ours.THRESHOLDS}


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

    listed = _listed(profile)
    reports.prepare(folder, _FILES, [profile_file])
    model, tokenizer, labels = (folder / name for name in _FILES)
    with replacing(model) as draft:
        draft.write_bytes(as_onnx(static.table))
    write_text(tokenizer, static.table.definition)
    write_text(labels, to_json(listed, indent=1) + "\n")
    say(f"Wrote {model}, {tokenizer.name} and {labels.name}.")
    say("A label applies where its probability reaches its threshold.")
    if rules := sorted({key for entry in listed for key in entry} - {"name", "threshold"}):
        say(f"To get the labels that `classify` gives, also follow: {', '.join(rules)}.")


def _listed(profile: Profile) -> list[dict[str, Any]]:
    """Each label with all that a caller needs to decide it."""
    recipe = profile.recipe
    rules = recipe.constraints
    related = {place for link in rules.links for place in link}
    if rules.followers or any(rules.group[place] for place in related):
        raise UsageError(
            "labels.json cannot carry a new child label, or a group whose members have a parent or "
            "a child. Use `setsc serve`, or teach a student from a list without those."
        )

    def entry(label: Label, threshold: float) -> dict[str, Any]:
        more: dict[str, Any] = {key: vars(label)[key] for key in _OF_A_LABEL}
        more |= {"otherwise": recipe.otherwise, "clean": recipe.clean}
        return {"name": label.name, "threshold": threshold} | {k: v for k, v in more.items() if v}

    return list(map(entry, recipe.labels, profile.rule.thresholds.tolist()))
