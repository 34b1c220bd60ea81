"""The tokens that surround a document. No torch is needed to count them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np

from setsc.data.labels import MAX_LABELS
from setsc.messages import SetscError
from setsc.models.checkpoint import Checkpoint
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring.spec import DRAWS, ORDERS, SHORT_DOCUMENT, SWEEPS, Redacted, ScorerSpec

# The tokens before the document, those from it to the answer, and those after the answer.
_Pieces = tuple[list[int], list[int], list[int]]
# No tokenizer averages more characters a token, so the rest of a huge document can be skipped.
_MOST_CHARACTERS_A_TOKEN = 64
# Fixed, not measured from the labels, so that all of them are asked about the same text.
_ROOM_FOR_THE_QUESTION = 64
_NO_THOUGHT = "<|channel>thought\n<channel|>"
_CANVAS_STEP = 16


@dataclass(frozen=True)
class Frame:
    before: list[int]
    after: list[int]
    slots: list[int]  # positions in `after` at which to read
    room: int  # how many of the document's tokens fit between the two
    question: range  # positions in `after` whose hidden states the probe takes
    shared: int = 0  # the tokens of `after` that are read with the document, when it is read once
    own_start: bool = False  # the answer is read at the first token, so each label needs its own

    @property
    def own_tokens(self) -> list[int]:
        """Those that are read for this label alone, when the document is read once."""
        start = self.before[:1] if self.own_start else []
        return start + self.after[self.shared :]

    def fill(self, document: list[int]) -> tuple[list[int], list[int]]:
        """The sequence for a document, and its slots. Only the document is ever cut."""
        start = self.before + document[: self.room]
        return start + self.after, [len(start) + slot for slot in self.slots]

    def length(self, document: list[int]) -> int:
        return len(self.before) + min(len(document), self.room) + len(self.after)


class Framer(ABC):
    canvas_text = ""  # what a second pass reads, for a person to see
    reads_two_texts: ClassVar[bool] = False  # with a separator, and the answer at the first token

    def __init__(self, spec: ScorerSpec, checkpoint: Checkpoint) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.tokenizer = load_tokenizer(checkpoint)
        self.wrapping = self.tokenizer.wrapping(pair=self.reads_two_texts)
        self._frames = lru_cache(maxsize=MAX_LABELS)(lambda label, _key: self._make_frame(label))

    @abstractmethod
    def around(self, sentence: str) -> Frame:
        """The frame that puts this sentence to the model."""

    def reader(self, model: Any) -> Any:
        return model

    @cached_property
    def answers(self) -> list[int]:
        """The ids of yes and no, for a model that answers in words."""
        return []

    @property
    def common_room(self) -> int:
        """How many of a document's tokens are read where all labels must see the same ones."""
        context = self.checkpoint.context
        return min(self.spec.max_tokens, max(context - _ROOM_FOR_THE_QUESTION, context // 2))

    def shares(self, tokens: np.ndarray) -> np.ndarray:
        """Whether documents of these sizes are read once for all their labels."""
        if self.spec.read_once:
            return np.minimum(tokens, self.spec.max_tokens) > SHORT_DOCUMENT
        return np.full_like(tokens, self.spec.always_shares_document, bool)

    def documents(self, texts: Sequence[str]) -> list[list[int]]:
        """Each document's tokens, with one beyond the budget to show that it does not fit."""
        prefix = self.spec.prefix
        keep = self.spec.max_tokens + 1
        enough = keep * _MOST_CHARACTERS_A_TOKEN
        needs_offsets = any(isinstance(text, Redacted) for text in texts)
        starts = [prefix + text[:enough] for text in texts]
        documents = []
        encodings = self.tokenizer.encode_all(starts, needs_offsets)
        for text, encoding in zip(texts, encodings, strict=True):
            ids = encoding.ids[:keep]
            if len(ids) < keep and len(text) > enough:
                ids = self.tokenizer.encode(prefix + text)[:keep]
            if isinstance(text, Redacted):
                for index, (left, right) in enumerate(encoding.offsets[:keep]):
                    if left < text.span[1] and right > text.span[0]:
                        ids[index] = self.tokenizer.mask
            documents.append(ids)
        return documents

    def frames(self, labels: Sequence[str]) -> list[Frame]:
        """Those in which a document is read, to score these labels."""
        return [self.for_label(label) for label in labels]

    def tokens_read(self, document: list[int], labels: Sequence[str]) -> int:
        first, *others = self.frames(labels)
        if self.shares(np.array(len(document))):
            return first.length(document) + sum(len(frame.own_tokens) for frame in others)
        return first.length(document) + sum(frame.length(document) for frame in others)

    def frame(self, before: list[int], after: list[int], slots: list[int], asked: range) -> Frame:
        used = len(before) + len(after)
        context = self.checkpoint.context
        if used >= context:
            remedy = "Use fewer labels or --shortlist" if len(slots) > 1 else "Shorten the label"
            raise SetscError(
                f"The prompt {self.tokenizer.decode(after[:24]).strip()!r}… takes {used:,} tokens, "
                f"and {self.spec.model} reads {context:,}, which leaves none for the document. "
                f"{remedy}."
            )
        return Frame(before, after, slots, min(self.spec.max_tokens, context - used), asked)

    def for_label(self, label: str) -> Frame:
        return self._frames(label, self.spec.label_key(label))

    def _make_frame(self, label: str) -> Frame:
        frame = self.around(self.spec.sentence(label))
        if not self.spec.shares_document:
            return frame
        opening = _common_start(frame.after, self._opening)
        # The end of the question stays with the label, since a shifted mask is read there.
        shared = min(len(opening), frame.question.stop - 1)
        room = min(frame.room, self.common_room) if self.spec.read_once else frame.room
        return replace(frame, shared=max(shared, 0), own_start=self.reads_two_texts, room=room)

    @cached_property
    def _opening(self) -> list[int]:
        """The tokens between the document and the label: what two unlike labels have in common."""
        first = self.around(self.spec.sentence("a"))
        second = self.around(self.spec.sentence("Z"))
        return _common_start(first.after, second.after)


def _common_start(first: list[int], second: list[int]) -> list[int]:
    both = zip(first, second, strict=False)
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], both)]


class QuestionFramer(Framer):
    def __init__(self, spec: ScorerSpec, checkpoint: Checkpoint) -> None:
        super().__init__(spec, checkpoint)
        self._as_chat = lru_cache(maxsize=None)(self.tokenizer.chat)

    @cached_property
    def answers(self) -> list[int]:
        return [self.tokenizer.single_token(word) for word in self.spec.prompt.answers]

    def _pieces(self, layout: str, **fields: str) -> _Pieces:
        prompt = self.spec.prompt
        end_of_turn = ""
        if prompt.chat:
            layout, end_of_turn = self._as_chat(layout, prompt.system)
        elif prompt.system:
            layout = f"{prompt.system}\n\n{layout}"
        head, _, tail = (layout + prompt.reply).partition("{document}")
        asking, _, closing = tail.replace("{end}", end_of_turn).partition("{mask}")
        encode = self.tokenizer.encode_template
        return encode(head, **fields), encode(asking, **fields), encode(closing)

    def _ends(self) -> tuple[list[int], list[int]]:
        """The tokens around the whole input. A chat template writes its own start."""
        start = [] if self.spec.prompt.chat else self.wrapping.start
        return start, self.wrapping.end


class CausalFramer(QuestionFramer):
    """The answer is the next token."""

    def around(self, sentence: str) -> Frame:
        before, asking, _ = self._pieces(self.spec.prompt.layout, question=sentence)
        if not asking:
            raise SetscError(f"{self.spec.prompt.name}: put some text after {{document}}.")
        start, _ = self._ends()
        return self.frame(start + before, asking, [len(asking) - 1], range(len(asking)))


class CanvasFramer(QuestionFramer):
    """DiffusionGemma has no mask. It denoises its reply, with a random token in the slot."""

    def __init__(self, spec: ScorerSpec, checkpoint: Checkpoint) -> None:
        super().__init__(spec, checkpoint)
        end_of_turn = self._as_chat("{document}")[1]
        reply = _NO_THOUGHT + spec.prompt.reply.removesuffix("{end}") + "{end}"
        self.canvas_text = reply.replace("{end}", end_of_turn).replace("{mask}", "{noise}")
        before, after = map(self.tokenizer.encode_template, self.canvas_text.split("{noise}"))
        padding = -(len(before) + 1 + len(after)) % _CANVAS_STEP
        after += [checkpoint.text_config.get("pad_token_id") or 0] * padding
        # Every pair gets the same draws, from the generator whose stream numpy never changes.
        size = checkpoint.text_config.get("vocab_size", self.tokenizer.size)
        noise = np.random.RandomState(spec.seed % 2**32).randint(size, size=DRAWS).tolist()
        self.canvases = [[*before, token, *after] for token in noise]
        self.slot = len(before)

    def reader(self, model: Any) -> Any:
        from setsc.models.pretrained import CanvasReader

        return CanvasReader(model, self.canvases, self.slot)

    def around(self, sentence: str) -> Frame:
        opening, _ = self._as_chat(self.spec.prompt.layout, self.spec.prompt.system)
        head, _, tail = opening.removesuffix(_NO_THOUGHT).partition("{document}")
        before = self.tokenizer.encode_template(head, question=sentence)
        asking = self.tokenizer.encode_template(tail, question=sentence)
        return self.frame(before, asking, [len(asking) - 1], range(len(asking)))

    def tokens_read(self, document: list[int], labels: Sequence[str]) -> int:
        return super().tokens_read(document, labels) + len(labels) * np.size(self.canvases)


class MaskFramer(QuestionFramer):
    """The answer fills a mask, so one prompt can hold an answer for each label."""

    def around(self, sentence: str) -> Frame:
        return self._with_masks(self._pieces(self.spec.prompt.layout, question=sentence), 1)

    def for_list(self, labels: Sequence[str]) -> Frame:
        listing = "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        pieces = self._pieces(self.spec.prompt.list_layout, labels=listing)
        return self._with_masks(pieces, len(labels))

    def frames(self, labels: Sequence[str]) -> list[Frame]:
        return [self.for_list(labels)] if self.spec.joint else super().frames(labels)

    def tokens_read(self, document: list[int], labels: Sequence[str]) -> int:
        one_pass = super().tokens_read(document, labels)
        if self.spec.mode == "permuted":
            return ORDERS * one_pass
        if self.spec.mode == "jsr":
            first_guess = sum(self.for_label(label).length(document) for label in labels)
            return first_guess + SWEEPS * DRAWS * len(labels) * one_pass
        return one_pass

    def _with_masks(self, pieces: _Pieces, count: int) -> Frame:
        before, asking, closing = pieces
        after = list(asking)
        slots: list[int] = []
        for _slot in range(count):
            if slots:
                after += self.tokenizer.encode(";")
            slots.append(len(after))
            after.append(self.tokenizer.mask)
        start, end = self._ends()
        return self.frame(start + before, after + closing + end, slots, range(len(asking)))


class DiffusionFramer(MaskFramer):
    def _ends(self) -> tuple[list[int], list[int]]:
        return [], []  # As in the paper.


class HypothesisFramer(Framer):
    reads_two_texts = True

    def around(self, sentence: str) -> Frame:
        words = self.tokenizer.encode(sentence)
        first = len(self.wrapping.middle)
        after = self.wrapping.middle + words + self.wrapping.end
        return self.frame(self.wrapping.start, after, [first], range(first, first + len(words)))


class BareFramer(Framer):
    """No label is read with the document, so all labels have one frame."""

    def around(self, sentence: str) -> Frame:
        return self.frame(self.wrapping.start, self.wrapping.end, [0], range(0))

    def frames(self, labels: Sequence[str]) -> list[Frame]:
        return [self.for_label("")]

    @property
    def common_room(self) -> int:
        return self.for_label("").room - len(self.tokenizer.encode(self.spec.prefix))
