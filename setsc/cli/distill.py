"""`setsc distill`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs, next_steps, options
from setsc.cli.opening import started
from setsc.cli.options import INPUT, MODEL, SCORING, Labelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.engine.adopting import save_profile
from setsc.engine.answers import with_answers
from setsc.engine.specs import DEFAULT_EMBEDDER
from setsc.errors import UsageError
from setsc.files import ours
from setsc.files.gold.finding import GoldOptions
from setsc.files.gold.labelled import Labelled
from setsc.files.read.documents import Corpus
from setsc.files.write.atomic import claim
from setsc.files.write.writers import to_json
from setsc.profile import Profile
from setsc.reports.sections import shortcut_section
from setsc.settings import Settings
from setsc.workflows import distill as workflow


def distill(
    *,
    sources: options.Sources = None,
    reading: Reading,
    overlapping: options.Overlapping,
    limit: Annotated[
        int | None,
        options.limit_option(
            "The teacher labels a seeded sample of N (1000; for static, three minutes' worth)."
        ),
    ] = None,
    dev_files: Annotated[
        list[str] | None,
        INPUT("--dev", metavar="FILE", help="A labelled file, to rate the student. Repeatable."),
    ] = None,
    dev_split: Annotated[
        str | None, INPUT("--dev-split", metavar="NAME", help="That file's split or sheet.")
    ] = None,
    gold_columns: options.GoldColumns = None,
    labelling: Labelling,
    profile_file: options.ProfileFile = None,
    output: Annotated[
        Path, options.output_option("Where the student's profile goes (student.json).")
    ] = Path("student.json"),
    as_json: options.AsJson = False,
    student: Annotated[
        str,
        MODEL(
            "--student",
            metavar="NAME",
            help="An embedding model (minilm), static, or static:MODEL.",
        ),
    ] = DEFAULT_EMBEDDER,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Teach a fast student what a slow --profile or --model says of unlabelled text."""
    sources = inputs.exports_among(sources, labelling.labels, *map(Path, dev_files or ()))
    corpus = inputs.corpus(sources, reading, unique=overlapping.choice)
    sheets = [inputs.beside(name, reading, corpus, dev_split) for name in dev_files or ()]
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *sheets)
    claim(output, ours.PROFILE, taken)
    wish = workflow.Wish(student, limit)
    texts = wish.drawn((document.text for document in corpus), settings.seed)
    labels = inputs.labels(labelling, reading, settings)
    saved = inputs.saved_profile(profile_file)
    inputs.need_labels(labels, saved, settings)
    with started(settings, labels, saved, corpus, texts=texts) as (runtime, teacher):
        dev = _dev(sheets, teacher, gold_columns or ()) if sheets else None
        result = workflow.distill(runtime, teacher, wish, texts, dev)
    save_profile(result.profile, output)
    if as_json:
        print(to_json(result.cost.record()))
    else:
        out.print()
        show(shortcut_section("distillation", result.cost))
    say(f"Agreement is on {result.cost.held_out} documents held out from training.")
    if not dev:
        say("With --dev and a labelled file, it also gets verdicts, shares and the change in F1.")
    say(f"Wrote {output}. Use it with: {next_steps.label_these(sources or (), reading, output)}")


def _dev(sheets: Sequence[Corpus], teacher: Profile, columns: Sequence[str]) -> Labelled:
    recipe = teacher.recipe
    of_rows, of_questions = inputs.apart(sheets)
    if not of_rows:
        raise UsageError("Questions rate a student only beside their dev sheet. Give --dev both.")
    gold = GoldOptions(columns, recipe.new_labels, recipe.otherwise)
    rows = Labelled.joined(inputs.labelled(of_rows, recipe.labels, gold)).as_dev()
    return with_answers(rows, inputs.questions(of_questions, recipe.labels))
