"""The scorer spec: everything that decides a score, as a frozen value that needs no torch.

Each kind of scorer is a subclass, in kinds/.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

import numpy as np

from setsc.models.devices import Dtype, Precision
from setsc.scoring.prompts import SEARCHED, Prompt
from setsc.scoring.scorer import Backend, EmbedderBackend, PairBackend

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


@dataclass(frozen=True)
class ScorerSpec(ABC):
    kind: ClassVar[str]  # its name in profiles and cache keys
    always_shares_document: ClassVar[bool] = False  # it reads a document once, with no loss
    bears_int8_arithmetic: ClassVar[bool] = False
    bears_float8: ClassVar[bool] = False
    answers_questions: ClassVar[bool] = False  # and does not only rate a statement or a phrase
    is_remote: ClassVar[bool] = False
    block_scale: ClassVar[int] = 1  # It takes this many times the usual documents at once.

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
    @abstractmethod
    def wording(self) -> str:
        """The sentence of the prompt into which this kind of scorer puts the label."""

    @abstractmethod
    def key_parts(self) -> list[object]:
        """What decides a score, besides the weights, the precision and the token budget."""

    @abstractmethod
    def prompts_to_try(self, usual: str | None) -> list[str]:
        """Those that `calibrate` compares unless told otherwise. A benchmark has a `usual` one."""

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
        return self.wording.replace("{label}", label)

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

    @abstractmethod
    def backend(self) -> PairBackend: ...

    @property
    def has_states(self) -> bool:
        """Whether it gives hidden states, from which the probe can learn."""
        return False

    def prompts_to_try(self, usual: str | None) -> list[str]:
        if usual:
            return [usual]
        return ["default"] if self.only_lists_labels else list(SEARCHED)


class EmbedderSpec(ScorerSpec):
    """A model that gives each text a vector. A pair's score is the cosine of two."""

    always_shares_document = True

    @abstractmethod
    def backend(self) -> EmbedderBackend: ...

    @property
    def wording(self) -> str:
        return self.prompt.phrase

    def key_parts(self) -> list[object]:
        return []  # Its cache holds vectors, which no prompt changes.

    def prompts_to_try(self, usual: str | None) -> list[str]:
        return [*SEARCHED, usual] if usual else list(SEARCHED)  # Trying a phrase costs nothing.
