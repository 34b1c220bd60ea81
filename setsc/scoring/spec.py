"""The scorer spec, which holds all that decides a score, and what may be asked of its backend.

It is a frozen value that needs no torch. Each kind of scorer is a subclass.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, TypeVar

import numpy as np

from setsc.data.labels import Label
from setsc.models.devices import Dtype, Hardware, Precision
from setsc.scoring.matrix import Workload
from setsc.scoring.prompts import OF_THE_LABEL, SEARCHED, Prompt

Span = tuple[int, int]  # of characters

_OVERLAP = 0.25
# Raise it when a change to the code changes a score beyond rounding, so no stale one is reused.
SCORING_VERSION = 1
DEFAULT_MAX_TOKENS = 600
# The paper's counts: label orders when permuted, draws for a local score, and sweeps of JSR.
ORDERS = 4
DRAWS = 4
SWEEPS = 2
# With --read-once, a document of this many tokens or fewer is still read exactly. Sharing it
# would save least and hurt most.
SHORT_DOCUMENT = 24

Mode = Literal["per-label", "all-masked", "permuted", "jsr"]
Long = Literal["whole", "max", "cut"]


def windows_of(length: int, size: int) -> list[Span]:
    """The last window is moved back to full size: a short stub would lack context."""
    step = max(1, round(size * (1 - _OVERLAP)))
    last = max(length - size, 0)
    return [(start, min(start + size, length)) for start in (*range(0, last, step), last)]


class Backend(ABC):
    """What stands behind a spec. These questions are answered without running the model.

    The defaults are for one that has no weights on this machine.
    """

    @property
    def is_ready(self) -> bool:
        """Whether it can score without a download."""
        return True

    @property
    def memory(self) -> int:
        """About how many bytes it takes on this machine's device."""
        return 0

    def download_size(self) -> int:
        return 0

    def download(self) -> None:
        return None

    def check(self, labels: Sequence[str], hardware: Hardware) -> None:
        """Raise now what would stop the scoring later, and fetch the weights."""
        return None

    def fingerprint(self) -> str | None:
        """A hash by which a copy of the weights is known, where the revision is not one."""
        return None

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        """Each text as overlapping passages, each of which the model can read whole."""
        return [[(0, len(text))] for text in texts]

    @abstractmethod
    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload: ...

    @abstractmethod
    def rendered(self, text: str, labels: Sequence[str]) -> str:
        """What the model is given, for a person to read."""


class Phrase(str):
    """A label's description, with its name for a prompt that asks for that too."""

    name: str

    @classmethod
    def of(cls, label: Label) -> "Phrase":
        phrase = cls(label.description)
        phrase.name = label.name
        return phrase


class Redacted(str):
    """A document in which a mask-slot model sees masks in place of one span of characters."""

    span: Span


def redact(text: str, span: Span) -> Redacted:
    redacted = Redacted(text)
    redacted.span = span
    return redacted


@dataclass(frozen=True)
class ScorerSpec(ABC):
    kind: ClassVar[str]  # its name in profiles and cache keys
    # The sentence of the prompt into which it puts the label.
    asks_by: ClassVar[Literal["question", "hypothesis", "phrase"]] = "question"
    has_states: ClassVar[bool] = False  # hidden ones, from which the probe can learn
    always_shares_document: ClassVar[bool] = False  # it reads a document once, with no loss
    bears_int8: ClassVar[bool] = True
    overflows_float16: ClassVar[bool] = False  # as Gemma does
    bears_int8_arithmetic: ClassVar[bool] = False
    bears_float8: ClassVar[bool] = False
    is_remote: ClassVar[bool] = False
    is_lookup: ClassVar[bool] = False  # It needs no torch, and knows only its own labels.

    model: str
    revision: str
    dtype: Dtype
    prompt: Prompt
    max_tokens: int = DEFAULT_MAX_TOKENS
    mode: Mode = "per-label"
    seed: int = 0
    long: Long = "cut"
    int8: bool = False
    prefix: str = ""  # what an embedding model expects before each text
    int8_arithmetic: bool = False
    read_once: bool = False  # set only where it changes the scores
    int8_throughout: bool = False

    @property
    def wording(self) -> str:
        return getattr(self.prompt, self.asks_by)

    def key_parts(self) -> list[object]:
        """What decides a cached result, besides the weights, the precision and the token budget."""
        return []

    def prompts_to_try(self, usual: str | None) -> list[str]:
        """Those that `calibrate` compares unless told otherwise. A benchmark has a `usual` one."""
        if usual:
            return [usual]
        return ["default"] if self.only_lists_labels else list(SEARCHED)

    @abstractmethod
    def backend(self) -> Backend: ...

    def can_read_once(self) -> bool:
        return self.always_shares_document

    def handicaps(self, windows: int) -> np.ndarray:
        """What is taken from the score of each window of a text.

        The best of many would be high by chance, so the odds of the k-th are divided by k.
        """
        return np.log(np.arange(1, windows + 1), dtype=np.float32)[:, None] * (self.long == "whole")

    def sentence(self, label: str) -> str:
        name = label.name if isinstance(label, Phrase) else label
        return OF_THE_LABEL.sub(lambda key: name if key[1] == "name" else label, self.wording)

    def label_key(self, label: str) -> str:
        """What its scores are stored under."""
        return self.sentence(label) if "{name}" in self.wording else label

    def asked_with(self, prompt: Prompt) -> Self:
        return replace(self, prompt=replace(prompt, chat=bool(prompt.chat)))

    @property
    def is_in_folder(self) -> bool:
        return self.revision.startswith("sha256:")

    @property
    def precision(self) -> Precision:
        return Precision(self.dtype, self.int8, self.int8_arithmetic, self.int8_throughout)

    @property
    def shares_document(self) -> bool:
        return self.read_once or self.always_shares_document

    @property
    def joint(self) -> bool:
        """Whether a score depends on the document's whole ordered label list."""
        return self.mode != "per-label"

    @property
    def only_lists_labels(self) -> bool:
        """Whether it never asks about one label alone, and so has no use for a wording."""
        return self.mode in ("all-masked", "permuted")

    @property
    def key(self) -> str:
        """Equal for specs that score alike, wherever the weights lie and whatever the names."""
        parts: list[object] = [SCORING_VERSION, self.revision, self.kind, self.dtype]
        parts += [self.int8, self.max_tokens, self.prefix, *self.key_parts()]
        # A later option counts only when it is on, so that earlier keys stay as they were.
        if self.int8_arithmetic:
            parts.append("int8 arithmetic")
        if self.int8_throughout:
            parts.append("int8 throughout")
        if self.read_once:
            parts += ["read once", SHORT_DOCUMENT]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


Spec = TypeVar("Spec", bound=ScorerSpec)


class PairSpec(ScorerSpec):
    """A model that reads each document together with each label."""


class EmbedderSpec(ScorerSpec):
    """A model that gives each text a vector. A pair's score is the cosine of two."""

    asks_by = "phrase"
    always_shares_document = True

    def prompts_to_try(self, usual: str | None) -> list[str]:
        return [*SEARCHED, usual] if usual else list(SEARCHED)  # Trying a phrase costs nothing.
