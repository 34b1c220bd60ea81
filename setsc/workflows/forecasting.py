"""What a job would take, without running it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from setsc.calibration.profile import Profile
from setsc.files.gold import seeded_sample
from setsc.jobs.planning import Workload, tokens_a_second, workload
from setsc.jobs.runner import Runner
from setsc.models.hub import missing_weights
from setsc.scoring.frames import Framer
from setsc.scoring.spec import ScorerSpec

_SHOWN_TOKENS, _SAMPLE = 120, 256


@dataclass(frozen=True)
class Forecast:
    spec: ScorerSpec
    download: int
    memory: int
    prompt: str
    work: Workload
    seconds: float | None  # None without the weights


def forecast(runner: Runner, profile: Profile, texts: Iterable[str]) -> tuple[int, list[Forecast]]:
    """The number of documents, and a forecast for each model, as if the cache were empty."""
    labels, documents = profile.phrases, 0
    totals = dict.fromkeys(profile.specs, Workload())
    # Which pairs a shortcut keeps is not known without running it; how many is.
    kept = profile.shortlist or len(labels)
    share = profile.shortcuts.get("cascade", {}).get("share", 1.0)
    asked = np.arange(len(labels)) < kept

    def counting() -> Iterable[str]:
        nonlocal documents
        for block in runner.blocks(((text, text) for text in texts), 1):
            documents += len(block)
            for spec in totals:
                wanted = None if spec == profile.embedder else np.tile(asked, (len(block), 1))
                totals[spec] += workload(runner.framer(spec), block, labels, wanted)
            yield from (text for text in block if text.strip())

    sample = seeded_sample(counting(), _SAMPLE, 0)
    forecasts = []
    for spec, work in totals.items():
        if spec != profile.embedder:
            work = Workload(round(work.pairs * share), round(work.tokens * share), work.cut)
        framer = runner.framer(spec)
        checkpoint, seconds = framer.checkpoint, None
        memory = checkpoint.memory(spec.dtype, spec.int8)
        if checkpoint.has_weights and memory <= runner.host.hardware.memory:
            seconds = work.tokens / tokens_a_second(runner, spec, sample, labels[:kept])
        download = sum(missing_weights(checkpoint).values())
        prompt = _rendered(framer, sample[0] if sample else "", labels[:kept])
        forecasts.append(Forecast(spec, download, memory, prompt, work, seconds))
    return documents, forecasts


def _rendered(framer: Framer, text: str, labels: list[str]) -> str:
    frame = framer.for_list(labels) if framer.spec.joint else framer.for_label(labels[0])
    (document,) = framer.documents([text])
    shown = document[: min(frame.room, _SHOWN_TOKENS)]
    decode = framer.tokenizer.decode
    return decode(frame.before + shown) + " …" * (len(shown) < len(document)) + decode(frame.after)
