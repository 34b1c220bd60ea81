"""The kinds of scorer that run on this machine, by the names that profiles give them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from setsc.messages import SetscError
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint, is_deberta_v3
from setsc.models.devices import Hardware
from setsc.models.hub import fingerprint
from setsc.models.static import StaticTable
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring import frames
from setsc.scoring.matrix import Workload
from setsc.scoring.prompts import Prompt, layout_in_a_chat, load_prompt
from setsc.scoring.spec import DRAWS, Backend, EmbedderSpec, PairSpec, ScorerSpec, Span, windows_of

if TYPE_CHECKING:
    from setsc.scoring.batching import Batcher
    from setsc.scoring.embedder import SentenceEmbedder

_SLACK = 4  # A passage tokenised alone can come out a little longer than it was in place.
_SHOWN_TOKENS = 120


class LocalSpec(ScorerSpec):
    framer: ClassVar[type[frames.Framer]]

    def backend(self) -> "LocalBackend":
        return LocalBackend(self)

    def checkpoint(self) -> Checkpoint:
        if self.is_in_folder and not Path(self.model).is_dir():
            fault = f"The model folder {self.model} is not there."
            raise SetscError(f"{fault} Give --model the place where the same weights are now.")
        found = hub.find(self.model, None if self.is_in_folder else self.revision)
        if found.revision != self.revision:
            fault = f"The weights in {self.model} have changed."
            raise SetscError(f"{fault} Restore them, or calibrate again.")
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
    def framer(self) -> frames.Framer:
        return self.spec.framer(self.spec, self.checkpoint)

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
                spans = windows_of(len(offsets), size)
                found[row] = [(offsets[start][0], offsets[end - 1][1]) for start, end in spans]
        return found

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        documents = self.framer.documents(texts)
        room = min(frame.room for frame in self.framer.frames(labels))
        tokens = sum(self.framer.tokens_read(document, labels) for document in documents)
        cut = sum(len(document) > room for document in documents)
        return Workload(len(texts) * len(labels), tokens, cut)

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
    def _loader(self) -> Any:
        from setsc.models.loading import loader_for

        _ = self.framer.answers, self.framer.for_label("")  # A bad prompt should cost no download.
        return loader_for(self.checkpoint)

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

    def scorer(self, hardware: Hardware, batch_tokens: int | None = None) -> Any:
        from setsc.scoring.joint import JointScorer
        from setsc.scoring.pairs import PerLabelScorer

        model, batcher = self._loaded(hardware, batch_tokens)
        singly = PerLabelScorer(model, self.framer, batcher)
        return JointScorer(singly) if self.spec.joint else singly


class LanguageModel(LocalSpec, PairSpec):
    def key_parts(self) -> list[object]:
        # Stored scores lie under a hash of exactly these keys, so they must never change.
        prompt = {
            "question": self.prompt.question,
            "layout": self.prompt.layout,
            "list_layout": self.prompt.list_layout,
            "reply": self.prompt.reply,
            "chat": self.prompt.chat,
            "answers": self.prompt.answers,
            **dict.fromkeys(("name", "about", "hypothesis", "phrase")),
        }
        seed = self.seed if self.mode in ("permuted", "jsr") else None
        return [prompt, self.mode, seed, *filter(None, [self.prompt.system])]

    def asked_with(self, prompt: Prompt) -> Self:
        if prompt.chat is None:
            chat = load_tokenizer(self.checkpoint()).would_chat(prompt.layout)
            prompt = replace(prompt, chat=chat)
        return replace(self, prompt=prompt)


class Causal(LanguageModel):
    kind = "causal"
    framer: ClassVar[type[frames.Framer]] = frames.CausalFramer
    has_states = True
    bears_float8 = True
    always_shares_document = True


class AnyCausal(Causal):
    """One for which we have no pass of our own."""

    kind = "transformers"
    has_states = False
    bears_float8 = False
    bears_int8 = False
    overflows_float16 = True


class Canvas(AnyCausal):
    kind = "canvas"
    framer = frames.CanvasFramer

    def key_parts(self) -> list[object]:
        return [*super().key_parts(), self.seed, DRAWS]

    def asked_with(self, prompt: Prompt) -> Self:
        """It has only ever seen chats, so the paper's plain layout gives way."""
        if prompt.reply == load_prompt().reply and prompt.answers[0].startswith(" "):
            prompt = replace(prompt, reply="Answer:{mask}{end}")
        return replace(self, prompt=replace(prompt, layout=layout_in_a_chat(prompt), chat=True))


class MaskSlotModel(LanguageModel):
    """Its answer fills a mask. So it has the joint modes, and can be shown a redacted text."""


class Diffusion(MaskSlotModel):
    kind = "diffusion"
    framer = frames.DiffusionFramer
    has_states = True
    bears_float8 = True

    def can_read_once(self) -> bool:
        return True


class Masked(MaskSlotModel):
    kind = "masked"
    framer = frames.MaskFramer
    bears_int8_arithmetic = True


class Entailment(LocalSpec, PairSpec):
    kind = "nli"
    framer = frames.HypothesisFramer
    asks_by = "hypothesis"
    has_states = True
    bears_int8_arithmetic = True

    def key_parts(self) -> list[object]:
        return [self.wording]

    def can_read_once(self) -> bool:
        return is_deberta_v3(self.checkpoint().config)


class Embedding(LocalSpec, EmbedderSpec):
    kind = "embedding"
    framer = frames.BareFramer
    bears_int8_arithmetic = True


_LOCAL = (Diffusion, Masked, Causal, AnyCausal, Canvas, Entailment, Embedding)
LOCAL_KINDS: dict[str, type[LocalSpec]] = {spec.kind: spec for spec in _LOCAL}


@dataclass(frozen=True)
class Static(ScorerSpec):
    """Its `model` is the embedder from which the table came, and is never run."""

    kind = "static"
    asks_by = "phrase"
    always_shares_document = True
    is_lookup = True

    table: StaticTable = field(kw_only=True)

    @property
    def wording(self) -> str:
        return "none, since a static student reads only the document"

    def backend(self) -> "_StaticBackend":
        return _StaticBackend(self.table)


@dataclass(frozen=True)
class _StaticBackend(Backend):
    table: StaticTable

    @property
    def memory(self) -> int:
        return self.table.features.nbytes

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        pieces = self.table.splitter.split(texts)
        return Workload(len(texts) * len(labels), int(pieces.lengths.sum()), int(pieces.cut.sum()))

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.table.splitter.spelled(text)
