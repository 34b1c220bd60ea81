"""What the user asked for: each option declared once, checked once, and frozen.

A field is both a flag, whose help is in cli/flags.py, and a parameter of `Classifier`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Literal, get_args, get_origin

from setsc.heads.decisions import Decision, Goal, Method, Objective
from setsc.messages import UsageError
from setsc.scoring.connection import check_url
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import Long, Mode


@dataclass(frozen=True)
class Settings:
    """None means the default, or whatever a profile says."""

    model: Sequence[str] = ()
    endpoint: str | None = None
    prompt: Sequence[str] = ()
    max_tokens: int | None = None
    long: Long | None = None
    read_once: bool = False
    clean: bool | None = None
    device: str = "auto"
    dtype: Literal["auto", "float32", "float16", "bfloat16", "float8"] = "auto"
    mode: Mode | None = None
    shortlist: int | None = None
    int8: bool = False
    batch_tokens: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    no_cache: bool = False
    seed: int = 0

    otherwise: str | None = None

    threshold: float | None = None
    min_labels: int = 0
    max_labels: int | None = None

    method: Method = "auto"
    few_shot: bool | None = None
    within: str | float | None = None
    objective: Objective = "balanced"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None
    cascade: float | None = None
    new_label: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            _check(field.name, getattr(self, field.name), field.type)
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise UsageError(f"Unknown device {self.device!r}. Use auto, cpu, mps, cuda or cuda:N.")
        if self.endpoint is not None:
            check_url(self.endpoint)
            if self.workers or self.scheduler or self.int8 or self.read_once:
                fault = "--workers, --scheduler, --int8 and --read-once are for local models."
                raise UsageError(f"{fault} Omit them with --endpoint.")
        for prompt in self.prompt:  # A mistake in the last should not wait for the first's scores.
            load_prompt(prompt)
        _ = self.goal, self.decision, self.seconds_allowed
        if self.method == "temperature" and (self.few_shot or self.cascade or self.within):
            raise UsageError("--few-shot, --cascade and --within build on pooled. Omit --method.")
        if self.few_shot is False and self.within:
            raise UsageError("--within learns from the texts. Omit --zero-shot.")
        if self.cascade is not None and not 0 < self.cascade <= 1:
            raise UsageError("--cascade is the share of pairs for the large model, such as 0.2.")
        if self.read_once and self.mode not in (None, "per-label"):
            raise UsageError(f"--read-once asks about each label alone. Omit --mode {self.mode}.")
        if self.otherwise is not None and not self.otherwise.strip():
            raise UsageError("--otherwise needs a name, such as other.")

    def for_examples(self) -> "Settings":
        """Only a few-shot fit can learn from them."""
        if self.method == "temperature" or self.few_shot is False:
            raise UsageError("--examples teach a few-shot fit. Omit --method and --zero-shot.")
        return replace(self, few_shot=True)

    def for_benchmark(self) -> "Settings":
        """The paper's protocol, wherever no flag says otherwise."""
        as_read = replace(self, long=self.long or "cut", clean=bool(self.clean))
        return replace(as_read, few_shot=bool(self.few_shot))

    @property
    def learns_from_texts(self) -> bool:
        by_default = self.few_shot is None and self.method == "auto"
        return bool(self.few_shot or self.within or by_default)

    @property
    def goal(self) -> Goal:
        return Goal(**{field.name: getattr(self, field.name) for field in fields(Goal)})

    @property
    def decision(self) -> Decision:
        return Decision(self.threshold, self.min_labels, self.max_labels)

    @property
    def seconds_allowed(self) -> float | None:
        if self.within is None:
            return None
        typed = self.within.strip().lower() if isinstance(self.within, str) else f"{self.within}s"
        part = r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ec|econd|in|inute|r|our|ay)?(?:(?<!\d[smhd])s)? *"
        units = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
        seconds = sum(float(count) * units[unit[0]] for count, unit in re.findall(part, typed))
        if not seconds or not re.fullmatch(f"(?:{part})+", typed):
            raise UsageError(f"--within takes a time such as 90s, 30m or 2h, not {self.within!r}.")
        return seconds


def _check(name: str, value: Any, kind: Any) -> None:
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    choices = [choice for literal in literals for choice in get_args(literal)]
    if value is None:
        return
    if choices and value not in choices:
        raise UsageError(f"Unknown {name} {value!r}. Use one of: {', '.join(choices)}.")
    least = least_of(name, kind)
    if least is not None and (not isinstance(value, Integral) or int(value) < least):
        raise UsageError(f"{name} must be a whole number, at least {least}.")


def least_of(name: str, kind: Any) -> int | None:
    """For an option that is a whole number."""
    may_be_0 = name in ("seed", "min_labels", "max_labels", "header_row", "port")
    return int(not may_be_0) if int in (kind, *get_args(kind)) else None
