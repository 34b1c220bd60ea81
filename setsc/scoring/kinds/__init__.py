"""The kinds of scorer, by the names that profiles give them."""

from setsc.scoring.kinds.embedding import Embedding
from setsc.scoring.kinds.endpoint import Endpoint
from setsc.scoring.kinds.entailment import Entailment
from setsc.scoring.kinds.language import Causal, Diffusion, Masked
from setsc.scoring.local import LocalSpec
from setsc.scoring.spec import ScorerSpec

_LOCAL: list[type[LocalSpec]] = [Diffusion, Masked, Causal, Entailment, Embedding]
LOCAL_KINDS = {spec.kind: spec for spec in _LOCAL}
KINDS: dict[str, type[ScorerSpec]] = {**LOCAL_KINDS, Endpoint.kind: Endpoint}
