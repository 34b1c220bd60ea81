"""`setsc distill`"""

from pathlib import Path
from typing import Annotated

from setsc.calibration.few_shot.texts import MAX_EXAMPLES, check_example_count
from setsc.cli import inputs, next_steps, options
from setsc.cli.opening import started
from setsc.cli.options import INPUT, MODEL, SCORING, Labelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.engine.adopting import save_profile
from setsc.engine.specs import DEFAULT_EMBEDDER
from setsc.files.gold.finding import GoldOptions
from setsc.files.write.atomic import check_output
from setsc.files.write.writers import to_json
from setsc.reports.sections import shortcut_section
from setsc.sampling import seeded_sample
from setsc.settings import Settings
from setsc.workflows import distill as workflow


def distill(
    *,
    sources: options.Sources = None,
    reading: Reading,
    limit: Annotated[
        int, options.limit_option("The teacher labels a seeded sample of N (1000).")
    ] = 1000,
    dev_file: Annotated[
        str | None,
        INPUT("--dev", metavar="FILE", help="A labelled file, to report the change in F1."),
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
        str, MODEL("--student", metavar="NAME", help="The student's embedding model (minilm).")
    ] = DEFAULT_EMBEDDER,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Teach a fast student what a slow --profile or --model says of unlabelled text."""
    corpus = inputs.corpus(sources, reading)
    sheets = [inputs.beside(dev_file, reading, corpus, dev_split)] if dev_file else []
    check_output(output, inputs.files_read(labelling, settings, profile_file, corpus, *sheets))
    size = min(limit, MAX_EXAMPLES + 1)
    texts = seeded_sample((d.text for d in corpus if d.text.strip()), size, settings.seed)
    check_example_count(len(texts))
    labels = inputs.labels(labelling, reading, settings)
    saved = inputs.saved_profile(profile_file)
    inputs.need_labels(labels, saved, settings)
    with started(settings, labels, saved, corpus) as (runtime, teacher):
        gold = GoldOptions(gold_columns or (), (), teacher.recipe.otherwise)
        dev = inputs.labelled(sheets, teacher.labels, gold)[0] if sheets else None
        result = workflow.distill(runtime, teacher, student, texts, dev)
    save_profile(result.profile, output)
    if as_json:
        print(to_json(result.cost.record()))
    else:
        out.print()
        show(shortcut_section("distillation", result.cost))
    say(f"Agreement is on {result.cost.held_out} documents held out from training.")
    if not dev:
        say("With --dev and a labelled file, this also shows the change in F1.")
    say(f"Wrote {output}. Use it with: {next_steps.label_these(sources or (), reading, output)}")
