"""`setsc distill`, `export` and `serve`, which put a profile to work elsewhere."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from setsc.cli import inputs, reports
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, ReadingExports, name_models, started
from setsc.cli.terminal import next_step, out, say, show
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.sheets.answers import with_answers
from setsc.data.table import ReadOptions
from setsc.data.write import guard
from setsc.data.write.guard import claim, write_file
from setsc.data.write.writers import to_json
from setsc.fit import students as workflow
from setsc.fit.runtime import Runtime, save_profile
from setsc.fit.specs import DEFAULT_EMBEDDER
from setsc.messages import SetscError, UsageError
from setsc.models.devices import share_one_heap
from setsc.models.static import as_onnx
from setsc.profile import Profile, Student
from setsc.profile.format import load_profile
from setsc.report.sections import shortcut_section
from setsc.scoring.cache import NoCache
from setsc.scoring.connection import is_loopback
from setsc.settings import Settings
from setsc.workflows.serve import Service

_OF_A_LABEL = ("parent", "one_of", "at_most_one_of")
_FILES = {
    "model.onnx": guard.ONNX,
    "tokenizer.json": guard.TOKENIZER,
    "labels.json": guard.THRESHOLDS,
}
_KEY = "SETSC_SERVER_KEY"
# With no labels of its own, the server still needs some to load and warm the model.
_STAND_INS = ["a question", "a complaint"]


def distill(
    *,
    sources: inputs.Sources = None,
    reading: ReadingExports,
    limit: int | None = None,
    dev_files: list[str] | None = None,
    dev_split: str | None = None,
    gold_columns: list[str] | None = None,
    labelling: Labelling,
    profile_file: Path | None = None,
    output: Path = Path("student.json"),
    as_json: bool = False,
    student: str = DEFAULT_EMBEDDER,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Teach a fast student what a slow --profile or --model says of unlabelled text."""
    sources = inputs.exports_among(sources, labelling.labels, *map(Path, dev_files or ()))
    corpus = Corpus(sources, reading)
    sheets = [inputs.beside(name, reading, corpus, dev_split) for name in dev_files or ()]
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *sheets)
    claim(output, guard.PROFILE, taken)
    kind, _, embedder_name = student.partition(":")
    is_static = kind == "static"
    texts = workflow.lessons_from((each.text for each in corpus), is_static, limit, settings.seed)
    labels, saved = inputs.labels_or_profile(labelling, profile_file, reading, settings)
    with started(settings, labels, saved, corpus, texts=texts) as (runtime, teacher):
        recipe = teacher.recipe
        gold = GoldOptions(gold_columns or (), recipe.new_labels, recipe.otherwise)
        dev = with_answers(*load_dataset(sheets, recipe.labels, gold)) if sheets else None
        if name := embedder_name if is_static else student:
            embedder = runtime.helpers.embedder_named(name)
        else:
            embedder = runtime.helpers.embedder_for_table(recipe.specs)
        asked = Student(embedder, is_static, len(texts))
        profile, cost = workflow.distill(runtime, teacher, asked, texts, dev, bool(limit))
    save_profile(profile, output)
    if as_json:
        print(to_json(cost.record()))
    else:
        out.print()
        show(shortcut_section("distillation", cost))
    say(f"Agreement is on {cost.held_out} documents held out from training.")
    if not dev:
        say("With --dev and a labelled file, it also gets verdicts, shares and the change in F1.")
    say(f"Wrote {output}.")
    next_step("classify", *sources, "--profile", output)


def export(
    *,
    profile_file: Annotated[
        Path, typer.Argument(metavar="PROFILE", help="A static student's.", show_default=False)
    ],
    folder: Path = Path("exported"),
) -> None:
    """Write a static student as ONNX, to run without setsc."""
    profile = load_profile(profile_file)
    static = profile.recipe.static
    if not static:
        raise UsageError(
            f"Only a static student can be exported, and {profile_file} is not one. Teach one "
            f"with: setsc distill FILES --profile {profile_file} --student static"
        )
    if not find_spec("onnx"):
        raise SetscError("Exporting needs the onnx package. Install it with: pip install onnx")

    listed = _listed(profile)
    reports.prepare(folder, _FILES, [profile_file])
    model, tokenizer, labels = (folder / name for name in _FILES)
    write_file(model, as_onnx(static.table))
    write_file(tokenizer, static.table.definition)
    write_file(labels, to_json(listed, indent=1) + "\n")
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

    return list(map(entry, recipe.labels, profile.head.thresholds.tolist()))


def serve(
    *,
    labelling: Labelling,
    profile_file: Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    settings: Annotated[Settings, (*DECIDING, *SCORING, "otherwise")],
) -> None:
    """Label texts over HTTP, with the model kept loaded."""
    from setsc.web import listening
    from setsc.web.service import service_app

    key = os.environ.get(_KEY, "").strip() or None
    if not key and not is_loopback(host):
        raise UsageError(f"On {host!r} other machines could reach the server. Set {_KEY} first.")
    has_labels = bool(labelling != Labelling() or profile_file)
    if not has_labels and settings.shortlist:
        raise UsageError("--shortlist needs the labels at the start. Give --labels or --profile.")
    labelling = labelling if has_labels else Labelling(_STAND_INS)
    labels, saved = inputs.labels_or_profile(labelling, profile_file, ReadOptions(), settings)

    # Without the cache, nothing that a request sent outlasts its batch.
    with listening.bound(host, port) as listener, Runtime(settings, cache=NoCache()) as runtime:
        share_one_heap()
        runtime.check(saved)
        profile = runtime.start(labels, saved)
        name_models(runtime, profile)
        service = Service(runtime, profile, has_labels)
        service.warm()
        address = listening.address_of(listener)
        app = service_app(service, key)
        listening.run(app, listener, lambda: say(f"Ready at {address}", console=out))
