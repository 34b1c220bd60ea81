"""`setsc distill`"""

from pathlib import Path
from typing import Annotated

from setsc.cli import options, setup
from setsc.cli.options import INPUT, MODEL, Labelling, Modelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.files.atomic import check_output
from setsc.files.gold import read_labelled, seeded_sample
from setsc.files.writers import to_json
from setsc.jobs.specs import DEFAULT_EMBEDDER, ModelChoice, make_specs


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
    modelling: Modelling,
) -> None:
    """Teach a fast student what a slow --profile or --model says of unlabelled text."""
    from setsc.evaluation.sections import shortcut_section
    from setsc.workflows import distilling
    from setsc.workflows.profiles import save_profile

    corpus = setup.corpus(sources, reading)
    dev_corpus = setup.corpus([dev_file], reading) if dev_file else None
    inputs = [profile_file, *corpus.files, *(dev_corpus.files if dev_corpus else ())]
    check_output(output, setup.files_read(labelling, modelling, *inputs))
    texts = seeded_sample((d.text for d in corpus if d.text.strip()), limit, modelling.seed)
    with setup.runner(modelling) as runner:
        teacher = setup.profile(runner, profile_file, setup.labels(labelling), modelling)
        dev = read_labelled(dev_corpus, teacher.labels, gold_columns or ()) if dev_corpus else None
        (spec,) = make_specs(ModelChoice([student], dtype=modelling.dtype), runner.host.hardware)
        say(f"Student: {spec.model}")
        profile = distilling.distill(runner, teacher, spec, texts, dev, modelling.seed)
    save_profile(profile, output)
    report = profile.shortcuts["distillation"]
    if as_json:
        print(to_json(report))
    else:
        out.print()
        show(shortcut_section("distillation", report))
    say(f"Agreement is on {report['held_out']:.0f} documents held out from training.")
    if not dev:
        say("Add --dev FILE to see the change in F1.")
    say(f"Wrote {output}. Use it with: setsc classify FILE --profile {output}")
