"""From a spec to the scorer that it describes."""

from setsc.models.devices import Hardware
from setsc.models.loading import load_model
from setsc.scoring.batching import Batcher
from setsc.scoring.causal import CausalScorer
from setsc.scoring.embedding import SentenceEmbedder
from setsc.scoring.frames import Framer
from setsc.scoring.joint import JointScorer
from setsc.scoring.per_label import PerLabelScorer
from setsc.scoring.scorer import Scorer
from setsc.scoring.spec import ScorerSpec


def build_scorer(spec: ScorerSpec, hardware: Hardware, batch_tokens: int | None = None) -> Scorer:
    single = build_per_label(spec, hardware, batch_tokens)
    return JointScorer(single) if spec.joint else single


def build_per_label(
    spec: ScorerSpec, hardware: Hardware, batch_tokens: int | None = None
) -> PerLabelScorer:
    framer = Framer(spec, spec.checkpoint())
    _ = framer.answers, framer.for_label("")  # A bad prompt should not cost a download.
    model = load_model(framer.checkpoint, hardware, spec.dtype, spec.int8)
    batcher = Batcher(batch_tokens or hardware.batch_tokens, spec.dtype)
    return (CausalScorer if spec.kind == "causal" else PerLabelScorer)(model, framer, batcher)


def build_embedder(
    spec: ScorerSpec, hardware: Hardware, batch_tokens: int | None = None
) -> SentenceEmbedder:
    framer = Framer(spec, spec.checkpoint())
    model = load_model(framer.checkpoint, hardware, spec.dtype, spec.int8)
    return SentenceEmbedder(
        model, framer, Batcher(batch_tokens or hardware.batch_tokens, spec.dtype)
    )
