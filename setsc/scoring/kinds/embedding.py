"""Sentence-embedding models, which read each text once and alone."""

import hashlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from setsc.models.architecture import is_plain_bert
from setsc.models.checkpoint import Checkpoint
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.local import LocalBackend, LocalSpec
from setsc.scoring.scorer import Placement
from setsc.scoring.spec import EmbedderSpec

if TYPE_CHECKING:
    from setsc.models.loading import Loader
    from setsc.scoring.embedding import SentenceEmbedder


# These models were trained with a prefix, but only their cards say so.
_PREFIXES = {
    r"(\b|_)e5-(small|base|large)": "query: ",
    r"nomic-embed-text": "classification: ",
    r"modernbert-embed": "search_query: ",
}
# The start of the SHA-256 of a config.json that does not name its model.
_BY_CONFIG = {"5dfb0363cd0243be": "e5-small-v2", "01cc39aa39538a81": "e5-base-v2"}


class Embedding(LocalSpec, EmbedderSpec):
    kind = "embedding"
    bears_int8_arithmetic = True

    @staticmethod
    def usual_prefix(checkpoint: Checkpoint) -> str:
        config: dict[str, Any] = checkpoint.json("config_sentence_transformers.json")
        prompts = config.get("prompts") or {}
        if default := prompts.get(config.get("default_prompt_name")):
            return default
        names = _names_of(checkpoint)
        return next((p for name, p in _PREFIXES.items() if re.search(name, names, re.I)), "")

    def backend(self) -> "_Backend":
        return _Backend(self)

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return _BareFramer(self, checkpoint)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import encoder, pooling, pretrained

        pooling.pooling_modes(checkpoint)  # Refuse what we cannot pool before the download.
        return encoder.Bert if is_plain_bert(checkpoint.config) else pretrained.EmbeddingModel


def _names_of(checkpoint: Checkpoint) -> str:
    """All by which it may be known, since a folder can have any name."""
    config = hashlib.sha256((checkpoint.folder / "config.json").read_bytes()).hexdigest()
    card = checkpoint.folder / "README.md"
    lines = card.read_text("utf-8", "replace").splitlines() if card.is_file() else ()
    titles = [line for line in lines if re.match(r"# |- name: |base_model:", line)][:3]
    known = _BY_CONFIG.get(config[:16], "")
    return " ".join([checkpoint.name, known, str(checkpoint.config.get("_name_or_path")), *titles])


class _Backend(LocalBackend):
    def embedder(self, placement: Placement) -> "SentenceEmbedder":
        from setsc.scoring.embedding import SentenceEmbedder

        model, batcher = self._loaded(placement)
        return SentenceEmbedder(model, self.framer, batcher)


class _BareFramer(Framer):
    """No label is read with the document, so all labels have one frame."""

    def around(self, sentence: str) -> Frame:
        return self.frame(self.wrapping.start, self.wrapping.end, [0], range(0))

    def frames(self, labels: Sequence[str]) -> list[Frame]:
        return [self.for_label("")]

    @property
    def common_room(self) -> int:
        return self.for_label("").room - len(self.tokenizer.encode(self.spec.prefix))
