"""How every command that scores begins: its runtime, its profile, and saying what they are."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from setsc.cli.progress import TerminalProgress
from setsc.files.read.documents import Corpus
from setsc.labels import Label
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.wording import counted

log = logging.getLogger(__name__)


@contextmanager
def started(
    settings: Settings,
    labels: Sequence[Label] | None,
    saved: Profile | None = None,
    corpus: Corpus | None = None,
    prompts: bool = True,
) -> Iterator[tuple[Runtime, Profile]]:
    """`prompts` is false where they are still to be chosen."""
    with Runtime(settings, TerminalProgress()) as runtime:
        runtime.check(saved)
        if corpus:
            corpus.announce()
        log.info(
            "Starting, with %s.", counted(len(saved.labels if saved else labels or ()), "label")
        )
        profile = runtime.start(labels, saved)
        name_models(runtime, profile, prompts)
        yield runtime, profile


def name_models(runtime: Runtime, profile: Profile, prompts: bool = True) -> None:
    for spec in profile.specs:
        details = [runtime.hardware.device, str(spec.precision)]
        details += [spec.mode] if spec.joint else ["read once"] if spec.read_once else []
        log.info("Model: %s (%s)", spec.model, ", ".join(details))
        if prompts and spec in profile.scorers:
            listed = spec.mode in ("all-masked", "permuted")
            log.info("Prompt: %s", "one list of all the labels" if listed else spec.wording)
