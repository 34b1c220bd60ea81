"""The scorer spec: everything that decides a score, as a frozen value that needs no torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from setsc.errors import SetscError
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Dtype, Precision
from setsc.scoring.kinds import Kind
from setsc.scoring.prompts import Prompt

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
Long = Literal["cut", "max"]


@dataclass(frozen=True)
class ScorerSpec:
    model: str
    revision: str
    kind: Kind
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

    @property
    def is_local(self) -> bool:
        return self.revision.startswith("sha256:")

    @property
    def precision(self) -> Precision:
        return Precision(self.dtype, self.int8, self.int8_arithmetic)

    @property
    def shares_document(self) -> bool:
        return self.read_once or self.kind.shares_document

    @property
    def has_states(self) -> bool:
        return self.kind.has_states and not self.joint

    @property
    def joint(self) -> bool:
        """Whether a score depends on the document's whole ordered label list."""
        return self.mode != "per-label"

    @property
    def wording(self) -> str:
        return self.kind.wording(self.prompt)

    @property
    def key(self) -> str:
        """Equal for specs that score alike, wherever the weights lie and whatever the names."""
        parts: list[object] = [SCORING_VERSION, self.revision, self.kind.name, self.dtype]
        parts += [self.int8, self.max_tokens, self.prefix, *self.kind.key_parts(self)]
        # A later option counts only when it is on, so that earlier keys stay as they were.
        parts += ["int8 arithmetic"] if self.int8_arithmetic else []
        parts += ["read once", SHORT_DOCUMENT] if self.read_once else []
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def checkpoint(self) -> Checkpoint:
        if self.is_local and not Path(self.model).is_dir():
            raise SetscError(
                f"The model folder {self.model} is not there. Give --model the place where the "
                "same weights are now."
            )
        found = hub.find(self.model, None if self.is_local else self.revision)
        if found.revision != self.revision:
            raise SetscError(
                f"The weights in {self.model} have changed. Restore them, or calibrate again."
            )
        return found
