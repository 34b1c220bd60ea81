"""Frames for a language model, which is asked a question and answers yes or no."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from setsc.errors import SetscError
from setsc.models.checkpoint import Checkpoint
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.spec import DRAWS, ORDERS, SWEEPS, ScorerSpec


class _Pieces(NamedTuple):
    before: list[int]  # the document
    asking: list[int]  # from the document to the answer
    closing: list[int]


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
            layout, end_of_turn = self._as_chat(layout)
        head, _, tail = (layout + prompt.reply).partition("{document}")
        asking, _, closing = tail.replace("{end}", end_of_turn).partition("{mask}")
        encode = self.tokenizer.encode_template
        return _Pieces(encode(head, **fields), encode(asking, **fields), encode(closing))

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
        after = list(pieces.asking)
        slots: list[int] = []
        for _slot in range(count):
            if slots:
                after += self.tokenizer.encode(";")
            slots.append(len(after))
            after.append(self.tokenizer.mask)
        start, end = self._ends()
        question = range(len(pieces.asking))
        return self.frame(start + pieces.before, after + pieces.closing + end, slots, question)


class DiffusionFramer(MaskFramer):
    def _ends(self) -> tuple[list[int], list[int]]:
        return [], []  # As in the paper.
