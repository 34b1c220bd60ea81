"""From a spec to the scorer that it describes."""

from typing import Any

from setsc.models import loading
from setsc.models.devices import Hardware
from setsc.models.engine import Engine
from setsc.scoring.batching import Batcher
from setsc.scoring.embedding import SentenceEmbedder
from setsc.scoring.frames import Framer
from setsc.scoring.joint import JointScorer
from setsc.scoring.per_label import PerLabelScorer
from setsc.scoring.shared import SharingScorer


def build(framer: Framer, hardware: Hardware, batcher: Batcher, seconds_left: float = 0) -> Any:
    """A Scorer, or for a kind that embeds, an Embedder."""
    spec = framer.spec
    checkpoint = framer.checkpoint
    _ = framer.answers, framer.for_label("")  # A bad prompt should not cost a download.
    model = loading.loaded.get(spec.kind.loader(checkpoint), checkpoint, hardware, spec.precision)
    if isinstance(model, Engine):
        model.expect(seconds_left)
    if spec.kind.embeds:
        return SentenceEmbedder(model, framer, batcher)
    if spec.joint:
        return JointScorer(PerLabelScorer(model, framer, batcher))
    return (SharingScorer if spec.shares_document else PerLabelScorer)(model, framer, batcher)
