"""What the user asked for: each option declared once, checked once, and frozen.

A field is both a flag of the commands and, where `Classifier` has it, a parameter of that name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Annotated, Any, Literal, get_args, get_origin

from setsc.heads.constraints import Decision
from setsc.heads.thresholds import Goal, Method, Objective
from setsc.messages import Flag, UsageError
from setsc.models.devices import check_device
from setsc.scoring.connection import check_url
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import Long, Mode


@dataclass(frozen=True)
class Settings:
    """None means the default, or whatever a profile says."""

    model: Annotated[
        Sequence[str],
        Flag(
            "Model",
            "NAME",
            "An alias (llada, dream, deberta, minilm, e5-base…), hub id or folder. The default is "
            "LLaDA on a big GPU, otherwise deberta. Repeat it for an ensemble.",
        ),
    ] = ()
    endpoint: Annotated[
        str | None,
        Flag(
            "Model",
            "URL",
            "Score on this server, such as http://localhost:8000/v1. --model is its name for the "
            "model.",
        ),
    ] = None
    prompt: Annotated[
        Sequence[str],
        Flag("Model", "NAME|FILE|TEXT", "A template (see `setsc prompts`), file, or {label} text."),
    ] = ()
    max_tokens: Annotated[
        int | None, Flag("Model", "N", "How much is read at a time: 600, or what fits.", 1)
    ] = None
    long: Annotated[
        Long | None,
        Flag("Model", "HOW", "For a long text: whole (the default), cut, or its max window."),
    ] = None
    read_once: Annotated[
        bool, Flag("Model", None, "Read a document once for all labels: far faster on long ones.")
    ] = False
    clean: Annotated[
        bool | None,
        Flag(
            "Model",
            None,
            "Remove HTML and quoted replies (the default).",
            names="--clean/--no-clean",
        ),
    ] = None
    device: Annotated[str, Flag("Advanced", "NAME", "auto, cpu, cuda, cuda:N or mps.")] = "auto"
    dtype: Annotated[
        Literal["auto", "float32", "float16", "bfloat16", "float8"],
        Flag("Advanced", "NAME", "auto, float32, float16, bfloat16 or float8."),
    ] = "auto"
    mode: Annotated[
        Mode | None,
        Flag(
            "Advanced",
            "NAME",
            "For mask-slot models: per-label (the default), all-masked, permuted or jsr. The paper "
            "found jsr harmful.",
        ),
    ] = None
    shortlist: Annotated[
        int | None, Flag("Advanced", "K", "Score only each document's K most similar labels.", 1)
    ] = None
    int8: Annotated[
        bool, Flag("Advanced", None, "8 bits: an 8B model fits 12 GB, and some CPUs are faster.")
    ] = False
    batch_tokens: Annotated[
        int | None,
        Flag("Advanced", "N", "Tokens in a batch: 2048 to 32768, by device and model.", 1),
    ] = None
    workers: Annotated[
        int | None, Flag("Advanced", "N", "Score on N Dask workers, one GPU each.", 1)
    ] = None
    scheduler: Annotated[
        str | None, Flag("Advanced", "ADDRESS", "Use this Dask scheduler's workers.")
    ] = None
    no_cache: Annotated[bool, Flag("Advanced", None, "Neither read nor write the cache.")] = False
    seed: Annotated[int, Flag("Advanced", "N", "Seeds samples and folds (0).", 0)] = 0

    otherwise: Annotated[
        str | None, Flag("Labels", "NAME", "The name for a document that gets no label.")
    ] = None

    threshold: Annotated[
        float | None,
        Flag("Decision", "P", "Give a label from this probability up: 0.5, or the profile's."),
    ] = None
    min_labels: Annotated[int, Flag("Decision", "K", "Give each document at least K.", 0)] = 0
    max_labels: Annotated[int | None, Flag("Decision", "K", "Give each document at most K.", 0)] = (
        None
    )

    method: Annotated[
        Method,
        Flag("Calibration", "NAME", "A zero-shot fit: temperature (the paper's), or pooled."),
    ] = "auto"
    few_shot: Annotated[
        bool | None,
        Flag(
            "Calibration",
            None,
            "Learn from the dev texts, or do not.",
            names="--few-shot/--zero-shot",
        ),
    ] = None
    within: Annotated[
        str | float | None,
        Flag("Calibration", "TIME", "Take the best route that labels --corpus in 90s, 30m or 2h."),
    ] = None
    objective: Annotated[
        Objective,
        Flag("Calibration", "NAME", "The F1 to aim for: micro, macro or balanced (the default)."),
    ] = "balanced"
    min_precision: Annotated[
        float | None, Flag("Calibration", "P", "The least precision for each label.")
    ] = None
    min_recall: Annotated[
        float | None, Flag("Calibration", "R", "The least recall for each label.")
    ] = None
    cost_fp: Annotated[
        float | None, Flag("Calibration", "C", "The cost of a wrong label; sets the threshold.")
    ] = None
    cost_fn: Annotated[
        float | None, Flag("Calibration", "C", "The cost of a missed label; sets the threshold.")
    ] = None
    cascade: Annotated[
        float | None,
        Flag("Calibration", "F", "Send only the uncertain share F of pairs to the large model."),
    ] = None
    new_label: Annotated[
        Sequence[str],
        Flag("Calibration", "NAME", "A label that came after dev was labelled. Repeatable."),
    ] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            kind, flag = get_args(field.type)
            _check(field.name, getattr(self, field.name), kind, flag)
        check_device(self.device)
        if self.endpoint is not None:
            check_url(self.endpoint)
            if self.workers or self.scheduler or self.int8 or self.read_once:
                raise UsageError(
                    "--workers, --scheduler, --int8 and --read-once are for local models. Omit "
                    "them with --endpoint."
                )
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
        return replace(
            self, long=self.long or "cut", clean=bool(self.clean), few_shot=bool(self.few_shot)
        )

    @property
    def learns_from_texts(self) -> bool:
        return bool(
            self.few_shot or self.within or (self.few_shot is None and self.method == "auto")
        )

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


def _check(name: str, value: Any, kind: Any, flag: Flag) -> None:
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    choices = [choice for literal in literals for choice in get_args(literal)]
    if value is None:
        return
    if choices and value not in choices:
        raise UsageError(f"Unknown {name} {value!r}. Use one of: {', '.join(choices)}.")
    if flag.least is not None and (not isinstance(value, Integral) or int(value) < flag.least):
        raise UsageError(f"{name} must be a whole number, at least {flag.least}.")
