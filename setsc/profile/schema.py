"""Every key of a profile's file, with its type. docs/profile.md says what each one means.

The classes that do the work have fields of these names, but this module alone decides what is in
the file. Format 2 lacks some keys of format 3. A key may be added here, with a default
that gives the old behaviour; none may be renamed or removed.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)


class Label(Record):
    name: str
    threshold: float
    description: str
    parent: str | None = None
    one_of: str | None = None
    at_most_one_of: str | None = None
    was: tuple[str, ...] = ()


class Prompt(Record):
    name: str
    about: str
    question: str
    hypothesis: str
    phrase: str
    layout: str
    list_layout: str
    reply: str
    chat: bool
    answers: tuple[str, str]


class Scorer(Record):
    model: str
    revision: str
    kind: str
    dtype: Literal["float32", "float16", "bfloat16", "float8"]
    prompt: Prompt
    max_tokens: int = 600
    mode: Literal["per-label", "all-masked", "permuted", "jsr"] = "per-label"
    seed: int = 0
    long: Literal["cut", "max", "whole"] = "cut"
    int8: bool = False
    prefix: str = ""
    int8_arithmetic: bool = False
    int8_throughout: bool = False
    read_once: bool = False


class Table(Record):
    tokenizer: np.ndarray
    features: np.ndarray
    weights: np.ndarray
    of_mean: np.ndarray
    of_maximum: np.ndarray
    biases: np.ndarray


class Temperature(Record):
    kind: Literal["temperature"] = "temperature"
    temperatures: np.ndarray
    weights: np.ndarray


class Moments(Record):
    means: np.ndarray
    spreads: np.ndarray


class Regression(Record):
    slopes: dict[str, float]
    biases: np.ndarray


class Shrinkage(Record):
    zero_shot: Regression
    trust: np.ndarray


class Themes(Record):
    by_embedding: np.ndarray
    by_likeness: np.ndarray
    weights: np.ndarray


class Texts(Record):
    kind: Literal["texts"] = "texts"
    rates: np.ndarray
    centre: np.ndarray
    embedding_weights: np.ndarray
    grams: np.ndarray
    idf: np.ndarray
    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    dual_weights: np.ndarray
    corpus: "Texts | None" = None
    themes: Themes | None = None


class Probe(Record):
    kind: Literal["probe"] = "probe"
    scorer: str
    rates: np.ndarray
    centres: np.ndarray
    shared: np.ndarray
    own: np.ndarray


class KeyWords(Record):
    weights: np.ndarray
    offsets: np.ndarray


class Words(Record):
    kind: Literal["words"] = "words"
    rates: np.ndarray
    numbers: np.ndarray
    anchors: np.ndarray
    centre: np.ndarray
    weights: np.ndarray
    key_words: KeyWords


class Pooled(Record):
    kind: Literal["pooled"] = "pooled"
    moments: dict[str, Moments]
    support: np.ndarray
    regression: Regression
    learned: dict[str, Annotated[Texts | Probe | Words, Field(discriminator="kind")]] = {}
    shrinkage: Shrinkage | None = None


class Cascade(Record):
    kind: Literal["cascade"] = "cascade"
    cheap: Pooled
    least_doubt: float
    combined: Pooled


class Extended(Record):
    kind: Literal["extended"] = "extended"
    earlier: Temperature | Pooled | Cascade = Field(discriminator="kind")
    places: np.ndarray
    whole: Temperature | Pooled | Cascade = Field(discriminator="kind")


class Goal(Record):
    objective: Literal["micro", "macro", "balanced"] = "balanced"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None


class Trust(Record):
    support: int
    precision: float
    recall: float | None
    f1: float | None
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    verdict: Literal["good", "fair", "poor", "unknown"]
    advice: str
    answers: int = 0


class Slope(Record):
    value: float
    error: float = Field(ge=0)
    probability_variance: float = Field(ge=0)


class Residuals(Record):
    rows: int = Field(ge=1)
    mean: float
    variance: float = Field(ge=0)
    mean_probability: float
    slope: Slope | None = None
    error: float | None = Field(None, ge=0)


class FittedLabel(Record):
    name: str
    threshold: float
    description_digest: str
    rules_digest: str


class Fitted(Record):
    """What the fit saw, by which an edit is noticed."""

    labels: list[FittedLabel]
    digests: dict[str, str]


class Call(Record):
    sheets: tuple[str, ...]
    flags: dict[str, list[str]]


class Profile(Record):
    labels: list[Label] = Field(min_length=1)
    scorers: list[Scorer] = Field(min_length=1)
    method: str
    calibrator: Temperature | Pooled | Cascade | Extended = Field(discriminator="kind")
    embedder: Scorer | None = None
    reads_whole: bool = False
    shortlist: int | None = Field(None, ge=0)
    clean: bool = False
    text_rules: Literal[1, 2] = 1
    otherwise: str | None = None
    calibrated: bool = True
    goal: Goal | None = None
    new_labels: tuple[str, ...] = ()
    trust: dict[str, Trust] = {}
    residuals: dict[str, Residuals] = {}
    fingerprints: dict[str, str] = {}
    dev_digests: tuple[str, ...] = ()
    held_out: dict[str, str] = {}
    example_files: tuple[str, ...] = ()
    call: Call | None = None
    shortcuts: dict[str, dict[str, float]] = {}
    table: Table | None = None
    fitted: Fitted | None = None
