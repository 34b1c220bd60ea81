"""From the shared options to the library's objects."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from setsc.calibration.goal import Decision, Goal
from setsc.cli.options import Deciding, Fitting, Labelling, Modelling, Reading
from setsc.cli.progress import TerminalProgress
from setsc.errors import UsageError
from setsc.files.documents import Corpus, ReadOptions
from setsc.files.gold import Labelled, seeded_sample
from setsc.files.label_files import read_labels
from setsc.jobs.runner import Runner, make_runner
from setsc.jobs.specs import ModelChoice
from setsc.labels import Label, make_labels
from setsc.scoring.prompts import load_prompt

if TYPE_CHECKING:
    from setsc.calibration.profile import Profile
    from setsc.workflows.calibrating import Recipe

log = logging.getLogger(__name__)

DEV_SIZE = 200


def corpus(
    names: Sequence[str] | None, reading: Reading, texts: Sequence[str] | None = None
) -> Corpus:
    options = ReadOptions(
        reading.text_column or (), reading.id_column, reading.lines, reading.split
    )
    return Corpus(names or (), options, texts or ())


def labels(labelling: Labelling) -> tuple[Label, ...] | None:
    typed = labelling.label or []
    if len(typed) == 1 and "," in typed[0] and not labelling.labels:
        log.info(
            "%r is taken as one label. For several, repeat -l, as in: -l billing -l bug", typed[0]
        )
    listed = read_labels(labelling.labels) if labelling.labels else ()
    entries: list[tuple[str, object]] = [(str(labelling.labels), vars(label)) for label in listed]
    return make_labels(entries + [("-l", name) for name in typed]) or None


def files_read(labelling: Labelling, modelling: Modelling, *more: Path | None) -> list[Path | None]:
    """The inputs, besides the documents, that an output must not replace."""
    prompts = [Path(name) for name in modelling.prompt or () if "{" not in name]
    return [labelling.labels, *prompts, *more]


@contextmanager
def runner(modelling: Modelling) -> Iterator[Runner]:
    for prompt in modelling.prompt or ():
        load_prompt(prompt)  # A mistake in the last one should not wait for the first to be scored.
    m = modelling
    with closing(
        make_runner(m.device, not m.no_cache, m.batch_tokens, m.workers, m.scheduler)
    ) as made:
        made.progress = TerminalProgress()
        yield made


def profile(
    runner: Runner,
    path: Path | None,
    given: Sequence[Label] | None,
    modelling: Modelling,
    searching: bool = False,
) -> "Profile":
    """The saved profile, or an uncalibrated one. Only when `searching` may prompts be several."""
    from setsc.calibration.profile import load_profile
    from setsc.workflows.profiles import adopt, plain_profile

    m = modelling
    if len(m.prompt or ()) > 1 and not searching:
        raise UsageError("Give one --prompt here. `setsc calibrate` chooses among several.")
    choice = ModelChoice(
        m.model or (),
        m.prompt or (),
        m.dtype,
        m.max_tokens,
        m.mode,
        m.long,
        m.int8,
        m.shortlist,
        m.seed,
    )
    if path:
        found = adopt(load_profile(path), given, choice, runner.host.hardware)
    elif given:
        found = plain_profile(given, choice, runner.host.hardware)
    else:
        raise UsageError("Give the labels with -l, with --labels FILE, or with --profile FILE.")
    name_models(runner, found, prompts=not searching)
    return found


def name_models(runner: Runner, profile: "Profile", prompts: bool = True) -> None:
    for spec in profile.specs:
        details = [runner.host.hardware.device, spec.precision] + [spec.mode] * spec.joint
        log.info("Model: %s (%s)", spec.model, ", ".join(details))
        if prompts and spec in profile.scorers:
            listed = spec.mode in ("all-masked", "permuted")
            log.info("Prompt: %s", "one list of all the labels" if listed else spec.wording)


def decision(deciding: Deciding) -> Decision:
    return Decision(deciding.threshold, deciding.min_labels, deciding.max_labels)


def recipe(fitting: Fitting, modelling: Modelling, usual_prompt: str | None = None) -> "Recipe":
    from setsc.workflows.calibrating import Recipe

    f = fitting
    goal = Goal(f.objective, f.min_precision, f.min_recall, f.cost_fp, f.cost_fn)
    prompts = modelling.prompt or ()
    return Recipe(f.method, f.few_shot, goal, f.cascade, prompts, usual_prompt, seed=modelling.seed)


def dev_sample(dev: Labelled, limit: int | None, seed: int, flag: str) -> Labelled:
    size, count = limit or DEV_SIZE, len(dev.documents)
    if count > size and not limit:
        log.info(
            "Using a sample of %d of the %s dev rows; %s N uses more.", size, f"{count:,}", flag
        )
    return dev.take(seeded_sample(range(count), size, seed))
