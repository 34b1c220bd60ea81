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
    is_dry: bool = False,
    texts: Sequence[str] = (),
) -> Iterator[tuple[Runtime, Profile]]:
    """`prompts` is false where they are still to be chosen. `texts` show the language."""
    with Runtime(settings, TerminalProgress()) as runtime:
        runtime.check(saved)
        if corpus:
            corpus.announce()
        count = len(saved.labels if saved else labels or ())
        log.debug("Starting, with %s.", counted(count, "label"))
        profile = runtime.start(labels, saved, is_dry, texts)
        name_models(runtime, profile, prompts)
        yield runtime, profile


def name_models(runtime: Runtime, profile: Profile, prompts: bool = True) -> None:
    if static := profile.recipe.static:
        log.debug("Model: a static student, with a table from %s", static.model)
        return
    for spec in profile.recipe.specs:
        details = [runtime.hardware.device, str(spec.precision)]
        if spec.is_remote:
            details = ["on the server"]
        if spec.joint:
            details.append(spec.mode)
        if spec.read_once:
            details.append("read once")
        log.debug("Model: %s (%s)", spec.model, ", ".join(details))
        if prompts and spec in profile.recipe.scorers:
            wording = "one list of all the labels" if spec.only_lists_labels else spec.wording
            log.debug("Prompt: %s", wording)
