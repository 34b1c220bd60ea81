"""What the service's requests and replies hold, and the limits on them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_BYTES = 2_000_000
MOST_TEXTS = 256
MOST_LABELS = 256  # also of questions, with each choice and level counted
MOST_LABEL_CHARACTERS = 2000

Words = Annotated[str, Field(pattern=r"\S")]
Name = Annotated[Words, Field(max_length=MOST_LABEL_CHARACTERS)]
Names = Annotated[list[Name], Field(min_length=1, max_length=MOST_LABELS)]
Content = Name | dict[str, Any] | list[Any]


class Exact(BaseModel):
    """Our own requests, in which a field that is not known is more likely a slip."""

    model_config = ConfigDict(extra="forbid", strict=True)


class LabelRecord(Exact):
    name: Name
    description: Name | None = None
    parent: Name | None = None
    one_of: Name | None = None
    at_most_one_of: Name | None = None


class ClassifyRequest(Exact):
    texts: list[str] = Field(max_length=MOST_TEXTS)
    labels: list[Name | LabelRecord] | None = Field(None, min_length=1, max_length=MOST_LABELS)


class Prediction(BaseModel):
    id: str
    labels: list[str]
    probabilities: dict[str, float]
    risk: float
    truncated: bool = False
    passages: dict[str, str] = {}
    error: str | None = None


class ClassifyReply(BaseModel):
    predictions: list[Prediction]


class Parameters(BaseModel):
    candidate_labels: Names | Name | None = None
    multi_label: bool | None = None
    hypothesis_template: Annotated[Name, Field(pattern=r"\{\}")] | None = None
    top_k: int | None = Field(default=None, ge=1)


class InferenceRequest(BaseModel):
    inputs: Words | Annotated[list[Words], Field(max_length=MOST_TEXTS)]
    parameters: Parameters | None = None


class LabelScore(BaseModel):
    label: str
    score: float


class Noul(BaseModel):
    type: Literal["noul"]
    instructions: Content | None = None
    criteria: dict[Literal["true", "false"], Content | None] | None = None


class Choice(BaseModel):
    type: Literal["choice"]
    instructions: Content | None = None
    criteria: dict[Name, Content | None] = Field(min_length=1, max_length=MOST_LABELS)


class Score(BaseModel):
    type: Literal["score"]
    instructions: Content | None = None
    criteria: list[Content] = Field(min_length=1, max_length=MOST_LABELS)


Question = Annotated[Noul | Choice | Score, Field(discriminator="type")]


class SystemOneRequest(BaseModel):
    """Its `model` is not read: a request never chooses what is loaded."""

    state: Words | dict[str, Any] | list[Any]
    questions: dict[Name, Question] = Field(min_length=1, max_length=MOST_LABELS)


class SystemOneReply(BaseModel):
    model: str
    answers: dict[str, dict[str, Any]]
    usage: dict[str, int]


class Refusal(BaseModel):
    detail: str
    error: str  # the same, where Hugging Face's clients look for it
