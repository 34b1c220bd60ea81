"""The tokens that surround a document, for each kind of model. No torch is needed to count them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from setsc.errors import SetscError
from setsc.models.checkpoint import Checkpoint
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring.scorer import Redacted
from setsc.scoring.spec import ScorerSpec

# No tokenizer averages more characters a token, so the rest of a huge document can be skipped.
_MOST_CHARACTERS_A_TOKEN = 64


@dataclass(frozen=True)
class Frame:
    before: list[int]
    after: list[int]
    slots: list[int]  # positions in `after` at which to read
    room: int  # how many of the document's tokens fit between the two

    def fill(self, document: list[int]) -> tuple[list[int], list[int]]:
        """The sequence for a document, and its slots. Only the document is ever cut."""
        start = self.before + document[: self.room]
        return start + self.after, [len(start) + slot for slot in self.slots]

    def length(self, document: list[int]) -> int:
        return len(self.before) + min(len(document), self.room) + len(self.after)


class Framer:
    def __init__(self, spec: ScorerSpec, checkpoint: Checkpoint) -> None:
        self.spec, self.checkpoint = spec, checkpoint
        self.tokenizer = load_tokenizer(checkpoint)
        self.wrapping = self.tokenizer.wrapping(pair=spec.kind == "nli")
        self.for_label = lru_cache(maxsize=None)(self._for_label)
        self._chat = lru_cache(maxsize=None)(self.tokenizer.chat)

    @cached_property
    def answers(self) -> list[int]:
        """The ids of yes and no. An NLI model answers with its classes instead."""
        words = () if self.spec.kind == "nli" else self.spec.prompt.answers
        return [self.tokenizer.single_token(word) for word in words]

    def documents(self, texts: Sequence[str]) -> list[list[int]]:
        """Each document's tokens, with one beyond the budget to show that it does not fit."""
        keep = self.spec.max_tokens + 1
        starts = [self.spec.prefix + text[: keep * _MOST_CHARACTERS_A_TOKEN] for text in texts]
        documents = []
        for text, start, encoding in zip(
            texts, starts, self.tokenizer.encode_all(starts), strict=True
        ):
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

    def _for_label(self, label: str) -> Frame:
        spec, wrap = self.spec, self.wrapping
        if spec.kind == "embedding":
            return self._frame(wrap.start, wrap.end, [0])
        sentence = spec.wording.replace("{label}", label)
        if spec.kind == "nli":
            after = wrap.middle + self.tokenizer.encode(sentence) + wrap.end
            return self._frame(wrap.start, after, [len(wrap.middle)])
        return self._question(spec.prompt.layout, 1, question=sentence)

    def for_list(self, labels: Sequence[str]) -> Frame:
        """One prompt for all the labels, with a mask for each."""
        listing = "\n".join(f"{number}. {label}" for number, label in enumerate(labels, 1))
        return self._question(self.spec.prompt.list_layout, len(labels), labels=listing)

    def _question(self, layout: str, masks: int, **fields: str) -> Frame:
        spec, tokenizer = self.spec, self.tokenizer
        layout, end_of_turn = self._chat(layout) if spec.prompt.chat else (layout, "")
        head, _, tail = (layout + spec.prompt.reply).partition("{document}")
        asking, _, closing = tail.replace("{end}", end_of_turn).partition("{mask}")
        before = tokenizer.encode_template(head, **fields)
        after = tokenizer.encode_template(asking, **fields)
        # The paper's diffusion input has no start token, and a chat template writes its own.
        if spec.kind != "diffusion" and not spec.prompt.chat:
            before = self.wrapping.start + before
        if spec.kind == "causal":
            if not after:
                raise SetscError(f"{spec.prompt.name}: put some text after {{document}}.")
            return self._frame(before, after, [len(after) - 1])
        slots: list[int] = []
        separator, mask = tokenizer.encode(";"), tokenizer.mask
        for _slot in range(masks):
            after += separator if slots else []
            slots.append(len(after))
            after.append(mask)
        after += tokenizer.encode_template(closing)
        return self._frame(before, after + self.wrapping.end * (spec.kind == "masked"), slots)

    def _frame(self, before: list[int], after: list[int], slots: list[int]) -> Frame:
        used, context = len(before) + len(after), self.checkpoint.context
        if used >= context:
            remedy = "Use fewer labels or --shortlist" if len(slots) > 1 else "Shorten the label"
            raise SetscError(
                f"The prompt {self.tokenizer.decode(after[:24]).strip()!r}… takes {used:,} tokens, "
                f"and {self.spec.model} reads {context:,}, which leaves none for the document. "
                f"{remedy}."
            )
        return Frame(before, after, slots, min(self.spec.max_tokens, context - used))
