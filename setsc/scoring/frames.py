"""The tokens that surround a document. No torch is needed to count them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile

from setsc.errors import SetscError
from setsc.models.checkpoint import Checkpoint
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring.scorer import Redacted
from setsc.scoring.spec import DRAWS, ORDERS, SHORT_DOCUMENT, SWEEPS, ScorerSpec

# No tokenizer averages more characters a token, so the rest of a huge document can be skipped.
_MOST_CHARACTERS_A_TOKEN = 64
# Fixed, not measured from the labels, so that all of them are asked about the same text.
_ROOM_FOR_THE_QUESTION = 64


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
    def own_length(self) -> int:
        return self.own_start + len(self.after) - self.shared

    def fill(self, document: list[int]) -> tuple[list[int], list[int]]:
        """The sequence for a document, and its slots. Only the document is ever cut."""
        start = self.before + document[: self.room]
        return start + self.after, [len(start) + slot for slot in self.slots]

    def length(self, document: list[int]) -> int:
        return len(self.before) + min(len(document), self.room) + len(self.after)


class Framer:
    def __init__(self, spec: ScorerSpec, checkpoint: Checkpoint) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.tokenizer = load_tokenizer(checkpoint)
        self.wrapping = self.tokenizer.wrapping(pair=spec.kind.reads_pairs)
        self.for_label = lru_cache(maxsize=None)(self._for_label)
        self._chat = lru_cache(maxsize=None)(self.tokenizer.chat)

    @cached_property
    def answers(self) -> list[int]:
        """The ids of yes and no. An NLI model answers with its classes instead."""
        words = self.spec.prompt.answers if self.spec.kind.says_words else ()
        return [self.tokenizer.single_token(word) for word in words]

    @property
    def common_room(self) -> int:
        context = self.checkpoint.context
        return min(self.spec.max_tokens, max(context - _ROOM_FOR_THE_QUESTION, context // 2))

    def shares(self, document: list[int]) -> bool:
        """Whether this document is read once for all its labels."""
        if self.spec.read_once:
            return min(len(document), self.spec.max_tokens) > SHORT_DOCUMENT
        return self.spec.kind.shares_document

    def documents(self, texts: Sequence[str]) -> list[list[int]]:
        """Each document's tokens, with one beyond the budget to show that it does not fit."""
        keep = self.spec.max_tokens + 1
        starts = [self.spec.prefix + text[: keep * _MOST_CHARACTERS_A_TOKEN] for text in texts]
        documents = []
        encodings = self.tokenizer.encode_all(starts, any(isinstance(t, Redacted) for t in texts))
        for text, start, encoding in zip(texts, starts, encodings, strict=True):
            ids = encoding.ids[:keep]
            if len(ids) < keep and len(start) < len(self.spec.prefix) + len(text):
                ids = self.tokenizer.encode(self.spec.prefix + text)[:keep]
            if isinstance(text, Redacted):
                mask = self.tokenizer.mask
                for index, (left, right) in enumerate(encoding.offsets[:keep]):
                    if left < text.span[1] and right > text.span[0]:
                        ids[index] = mask
            documents.append(ids)
        return documents

    def cost(self, document: list[int], labels: Sequence[str]) -> tuple[int, bool]:
        """The tokens that the model reads to score a document, and whether it is cut."""
        spec = self.spec
        frames = [self.for_label(label) for label in (labels[:1] if spec.kind.embeds else labels)]
        tokens = sum(frame.length(document) for frame in frames)
        if spec.joint:
            frames = [self.for_list(labels)]
            passes = {"permuted": ORDERS, "jsr": SWEEPS * DRAWS * len(labels)}.get(spec.mode, 1)
            tokens = passes * frames[0].length(document) + (tokens if spec.mode == "jsr" else 0)
        elif self.shares(document):
            tokens = frames[0].length(document) + sum(frame.own_length for frame in frames[1:])
        return tokens, any(len(document) > frame.room for frame in frames)

    def _whole(self, label: str) -> Frame:
        return self.spec.kind.frame(self, self.spec.wording.replace("{label}", label))

    @cached_property
    def _opening(self) -> list[int]:
        """The tokens between the document and the label: what two unlike labels have in common."""
        return _common(self._whole("a").after, self._whole("Z").after)

    def _for_label(self, label: str) -> Frame:
        frame = self._whole(label)
        spec = self.spec
        if not spec.shares_document or spec.kind.embeds:
            return frame
        # The end of the question stays with the label, since a shifted mask is read there.
        shared = min(len(_common(frame.after, self._opening)), frame.question.stop - 1)
        return replace(
            frame,
            shared=max(shared, 0),
            own_start=spec.kind.reads_pairs,
            room=min(frame.room, self.common_room) if spec.read_once else frame.room,
        )

    def for_list(self, labels: Sequence[str]) -> Frame:
        """One prompt for all the labels, with a mask for each."""
        listing = "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        return self.spec.kind.asking(
            self, self.spec.prompt.list_layout, len(labels), labels=listing
        )

    def pieces(self, layout: str, **fields: str) -> tuple[list[int], list[int], list[int]]:
        """A layout's tokens before the document, from there to the answer, and after that."""
        prompt = self.spec.prompt
        encode = self.tokenizer.encode_template
        layout, end_of_turn = self._chat(layout) if prompt.chat else (layout, "")
        head, _, tail = (layout + prompt.reply).partition("{document}")
        asking, _, closing = tail.replace("{end}", end_of_turn).partition("{mask}")
        return encode(head, **fields), encode(asking, **fields), encode(closing)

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


def _common(first: list[int], second: list[int]) -> list[int]:
    return [a for a, _ in takewhile(lambda ab: ab[0] == ab[1], zip(first, second, strict=False))]
