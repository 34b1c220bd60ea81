"""`setsc calibrate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from setsc.cli import options, setup
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.options import Fitting, Labelling, Modelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.files.atomic import check_output
from setsc.files.gold import read_labelled
from setsc.files.writers import to_json

if TYPE_CHECKING:
    from setsc.calibration.profile import Profile
    from setsc.workflows.calibrating import Calibration


def calibrate(
    *,
    sources: options.Sources = None,
    reading: Reading,
    gold_columns: options.GoldColumns = None,
    limit: Annotated[
        int | None, options.limit_option("Use a seeded sample of N rows (200).")
    ] = None,
    labelling: Labelling,
    output: Annotated[Path, options.output_option("Where the profile goes (profile.json).")] = Path(
        "profile.json"
    ),
    as_json: options.AsJson = False,
    fitting: Fitting,
    modelling: Modelling,
) -> None:
    """Fit probabilities, thresholds and the prompt to labelled examples, and save a profile."""
    from setsc.workflows import calibrating
    from setsc.workflows.profiles import save_profile
    from setsc.workflows.shortcuts import with_shortcut_reports

    recipe, corpus = setup.recipe(fitting, modelling), setup.corpus(sources, reading)
    check_output(output, setup.files_read(labelling, modelling, *corpus.files))
    dev = read_labelled(corpus, setup.labels(labelling), gold_columns or ())
    dev = setup.dev_sample(dev, limit, modelling.seed, "--limit")
    with setup.runner(modelling) as runner:
        plain = setup.profile(runner, None, dev.labels, modelling, searching=True)
        calibration = calibrating.calibrate(runner, plain, dev.texts, dev.gold, recipe)
        setup.name_models(runner, calibration.profile)
        profile = with_shortcut_reports(runner, calibration, recipe)
    save_profile(profile, output)

    summary = _summary(calibration, profile)
    if as_json:
        print(to_json(summary))
    else:
        _show(summary)
    calibrating.warn_of_thin_evidence(calibration)
    say(f"Wrote {output}. Use it with: setsc classify FILE --profile {output}")
    if not fitting.few_shot:
        say("Hint: --few-shot also learns from the dev texts, and is usually more accurate.")
    if dev.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _summary(calibration: "Calibration", profile: "Profile") -> dict[str, Any]:
    from setsc.evaluation import metrics

    gold, rated = calibration.gold, calibration.rated
    methods = {m: metrics.measure(gold, r.predicted, r.probabilities) for m, r in rated.items()}
    chosen = rated[calibration.chosen]
    labels = metrics.by_label(profile.names, gold, chosen.predicted)
    for index, row in enumerate(labels):
        row["threshold"] = float(profile.thresholds[index])
        row |= (
            {"target_unsupported": chosen.unsupported[index]} if index in chosen.unsupported else {}
        )
    return methods[calibration.chosen] | {
        "method": calibration.chosen,
        "few_shot": profile.reads_texts,
        "models": [{"model": spec.model, "prompt": spec.wording} for spec in profile.scorers],
        "methods": methods,
        "labels": labels,
        "prompts": [vars(trial) for trial in calibration.trials],
        "shortcuts": profile.shortcuts,
    }


def _show(summary: dict[str, Any]) -> None:
    from setsc.evaluation.sections import Section, f1_section, points, shortcut_section

    out.print()
    if trials := summary["prompts"]:
        rows = [
            [t["wording"] + " *" * t["chosen"], str(t["documents"]), f"{t['log_loss']:.4f}"]
            for t in trials
        ]
        note = "* Chosen. Losses compare only over the same number of documents."
        show(Section("Prompts tried", ["Prompt", "Documents", "Log loss"], rows, note))
    show(f1_section(f"Out-of-fold F1 on {summary['documents']:,} dev documents", summary))
    rows = [
        [
            r["label"],
            str(r["support"]),
            f"{r['threshold']:.2f}",
            *(points(r[k]) for k in ("precision", "recall", "f1")),
        ]
        for r in summary["labels"]
    ]
    show(
        Section("Each label", ["Label", "Support", "Threshold", "Precision", "Recall", "F1"], rows)
    )
    for name, report in summary["shortcuts"].items():
        show(shortcut_section(name, report))
