"""The scorer spec: everything that decides a score, as a frozen value that needs no torch."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from setsc.errors import SetscError
from setsc.models import hub
from setsc.models.architecture import Kind
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Dtype
from setsc.scoring.prompts import Prompt

# Raise it when a change to the code changes a score beyond rounding, so no stale one is reused.
SCORING_VERSION = 1
DEFAULT_MAX_TOKENS = 600
# The paper's counts: label orders when permuted, draws for a local score, and sweeps of JSR.
ORDERS, DRAWS, SWEEPS = 4, 4, 2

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

    @property
    def is_local(self) -> bool:
        return self.revision.startswith("sha256:")

    @property
    def precision(self) -> str:
        return self.dtype + " with 8-bit weights" * self.int8

    @property
    def has_mask(self) -> bool:
        return self.kind in ("diffusion", "masked")

    @property
    def joint(self) -> bool:
        """Whether a score depends on the document's whole ordered label list."""
        return self.mode != "per-label"

    @property
    def wording(self) -> str:
        return self.prompt.wording(self.kind)

    @property
    def key(self) -> str:
        """Equal for specs that score alike, wherever the weights lie and whatever the names."""
        parts: list[object] = [SCORING_VERSION, self.revision, self.kind, self.dtype, self.int8]
        parts += [self.max_tokens, self.prefix]
        if self.kind == "nli":
            parts.append(self.wording)
        elif self.kind != "embedding":  # Its cache holds vectors, which no prompt changes.
            unread = dict.fromkeys(("name", "about", "hypothesis", "phrase"))
            seed = self.seed if self.mode in ("permuted", "jsr") else None
            parts += [asdict(self.prompt) | unread, self.mode, seed]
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
