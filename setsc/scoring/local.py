"""What the kinds of scorer that run a checkpoint on this machine have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setsc.errors import SetscError
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint, fingerprint
from setsc.models.devices import Hardware
from setsc.scoring.frames import Framer
from setsc.scoring.spec import Backend, ScorerSpec, Span, Workload, window_starts

if TYPE_CHECKING:
    from setsc.models.loading import Loader
    from setsc.scoring.batching import Batcher
    from setsc.scoring.embedder import SentenceEmbedder
    from setsc.scoring.joint import JointScorer
    from setsc.scoring.pairs import PerLabelScorer

_SLACK = 4  # A passage tokenised alone can come out a little longer than it was in place.
_SHOWN_TOKENS = 120


class LocalSpec(ScorerSpec):
    def backend(self) -> "LocalBackend":
        return LocalBackend(self)

    @abstractmethod
    def framer(self, checkpoint: Checkpoint) -> Framer: ...

    @staticmethod
    @abstractmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        """What puts the weights on a device. It imports torch."""

    @staticmethod
    def usual_prompt(checkpoint: Checkpoint) -> str:
        return "default"

    @staticmethod
    def usual_prefix(checkpoint: Checkpoint) -> str:
        return ""

    def checkpoint(self) -> Checkpoint:
        if self.is_in_folder and not Path(self.model).is_dir():
            raise SetscError(
                f"The model folder {self.model} is not there. Give --model the place where the "
                "same weights are now."
            )
        found = hub.find(self.model, None if self.is_in_folder else self.revision)
        if found.revision != self.revision:
            raise SetscError(
                f"The weights in {self.model} have changed. Restore them, or calibrate again."
            )
        return found


class LocalBackend(Backend):
    """It holds on to no weights, so that one model can make way for another."""

    def __init__(self, spec: LocalSpec) -> None:
        self.spec = spec
        self._batcher: Batcher | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self.spec.checkpoint()

    @cached_property
    def framer(self) -> Framer:
        return self.spec.framer(self.checkpoint)

    @property
    def is_ready(self) -> bool:
        return self.checkpoint.has_weights

    @property
    def memory(self) -> int:
        return self.checkpoint.memory(self.spec.precision)

    def download_size(self) -> int:
        return sum(hub.missing_weights(self.checkpoint).values())

    def download(self) -> None:
        hub.fetch_weights(self.checkpoint)

    def fingerprint(self) -> str | None:
        if self.spec.is_in_folder or not self.is_ready:
            return None
        return fingerprint(self.checkpoint.folder)

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        room = self.framer.common_room
        size = max(1, room - _SLACK)
        found = super().windows(texts)
        # Most texts have too few bytes to need counting, since a token holds at least one.
        long = [n for n, text in enumerate(texts) if len(text.encode(errors="replace")) >= size]
        encodings = self.framer.tokenizer.encode_all([texts[row] for row in long])
        for row, encoding in zip(long, encodings, strict=True):
            if len(encoding) > max(room, 1):
                offsets = encoding.offsets
                starts = window_starts(len(offsets), size)
                found[row] = [(offsets[at][0], offsets[at + size - 1][1]) for at in starts]
        return found

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        documents = self.framer.documents(texts)
        room = min(frame.room for frame in self.framer.frames(labels))
        return Workload(
            pairs=len(texts) * len(labels),
            tokens=sum(self.framer.tokens_read(document, labels) for document in documents),
            cut=sum(len(document) > room for document in documents),
        )

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        frame = self.framer.frames(labels)[0]
        (document,) = self.framer.documents([text])
        shown = document[: min(frame.room, _SHOWN_TOKENS)]
        gap = "" if shown == document else " …"
        decode = self.framer.tokenizer.decode
        return decode(frame.before + shown) + gap + decode(frame.after) + self.framer.canvas_text

    def check(self, labels: Sequence[str], hardware: Hardware) -> None:
        hardware.check_fit(self.spec.model, self.memory, self.spec.dtype)
        self.framer.frames(labels)
        _ = self._loader
        self.download()

    @cached_property
    def _loader(self) -> "Loader[Any]":
        _ = self.framer.answers, self.framer.for_label("")  # A bad prompt should cost no download.
        return self.spec.loader(self.checkpoint)

    def _loaded(self, hardware: Hardware, batch_tokens: int | None = None) -> tuple[Any, "Batcher"]:
        """The model on its device, and the batcher, which remembers what has overflowed."""
        from setsc.models import loading
        from setsc.scoring.batching import Batcher

        model = loading.loaded.get(self._loader, self.checkpoint, hardware, self.spec.precision)
        if not self._batcher:
            tokens = batch_tokens or hardware.batch_tokens(self.memory)
            self._batcher = Batcher(tokens, self.spec.dtype)
        return self.framer.reader(model), self._batcher

    def embedder(self, hardware: Hardware, batch_tokens: int | None = None) -> "SentenceEmbedder":
        from setsc.scoring.embedder import SentenceEmbedder

        model, batcher = self._loaded(hardware, batch_tokens)
        return SentenceEmbedder(model, self.framer, batcher)

    def scorer(
        self, hardware: Hardware, batch_tokens: int | None = None
    ) -> "JointScorer | PerLabelScorer":
        from setsc.scoring.joint import JointScorer

        singly = self.per_label_scorer(hardware, batch_tokens)
        return JointScorer(singly) if self.spec.joint else singly

    def per_label_scorer(
        self, hardware: Hardware, batch_tokens: int | None = None
    ) -> "PerLabelScorer":
        from setsc.scoring.pairs import PerLabelScorer, SharingScorer

        model, batcher = self._loaded(hardware, batch_tokens)
        if self.spec.shares_document and not self.spec.joint:
            return SharingScorer(model, self.framer, batcher)
        return PerLabelScorer(model, self.framer, batcher)
