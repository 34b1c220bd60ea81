"""Which parts of a document carry a label: hide each part in turn, and score again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from setsc.fit.observing import Observer, as_read, embedded, let_through, predict, scoring_task
from setsc.fit.runtime import Runtime
from setsc.heads.evidence import logit
from setsc.messages import excerpt, log
from setsc.profile import Profile
from setsc.scoring.kinds import MaskSlotModel
from setsc.scoring.runner import Runner
from setsc.scoring.spec import Span, redact

Unit = Literal["auto", "sentence", "word"]

# A single line break is usually wrapping, so only a blank line ends a sentence without a stop.
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])\s+(?![a-z\s])|(?<=[。！？])\s*|\s*\n\s*\n\s*")
_ABBREVIATION = re.compile(r"(\b\w|\b(Mr|Mrs|Ms|Dr|St|No|vs))\.$")


@dataclass(frozen=True)
class Occlusion:
    text: str
    start: int
    end: int
    drop: float  # how far the log-odds fall without it


@dataclass(frozen=True)
class Explanation:
    label: str
    probability: float
    predicted: bool
    parts: list[Occlusion]  # the most important first


def spans_of(text: str, unit: Unit) -> list[tuple[int, int]]:
    sentences = []
    start = len(text) - len(text.lstrip())
    for gap in _BETWEEN_SENTENCES.finditer(text):
        abbreviated = _ABBREVIATION.search(text[max(0, gap.start() - 5) : gap.start()])
        if gap.start() > start and (gap[0].count("\n") > 1 or not abbreviated):
            sentences.append((start, gap.start()))
            start = gap.end()
    if text[start:].strip():
        sentences.append((start, len(text.rstrip())))
    if unit == "sentence" or (unit == "auto" and len(sentences) > 1):
        return sentences
    return [word.span() for word in re.finditer(r"\S+", text)]


def explain(runtime: Runtime, profile: Profile, text: str, unit: Unit) -> list[Explanation]:
    """For each predicted label or, if there is none, for the most probable one."""
    if not text.strip():
        return []
    runner = runtime.runner
    (text,) = as_read(profile.recipe, [text])
    profile = replace(profile, recipe=replace(profile.recipe, clean=False, text_rules=1))
    outcome = predict(runner, profile, [text], runtime.settings.decision)
    if outcome.errors:
        log.warning(f"{excerpt(text, 40)!r} cannot be explained, with {outcome.errors[0]}.")
        return []
    probabilities = outcome.probabilities[0]
    chosen = outcome.chosen[0]
    ranked = np.argsort(-probabilities, kind="stable")
    columns = [column for column in ranked if chosen[column]] or [ranked[0]]
    if all(spec.long == "cut" for spec in profile.recipe.specs):
        # Beyond the cut, text has no effect, and removing a part must not pull it into view.
        windows = (runner.backend(spec).windows([text])[0] for spec in profile.recipe.scorers)
        text = text[: max(end for (_, end), *_ in windows)]
    spans = spans_of(text, unit)
    occluder = _Occluder(runner, profile, np.isin(np.arange(len(chosen)), columns))
    is_long = len(runner.passages(profile.recipe.scorers[0], [text])[0]) > 1
    with scoring_task(runner, profile.recipe, "Explaining", len(spans) + 1):
        scores = occluder.by_window(text, spans) if is_long else occluder.log_odds(text, spans)
    explanations = []
    for column in columns:
        drops = np.nan_to_num(scores[0, column] - scores[1:, column])
        parts = [
            Occlusion(text[start:end], start, end, round(float(drop), 4))
            for (start, end), drop in zip(spans, drops, strict=True)
        ]
        parts.sort(key=lambda part: -part.drop)
        probability = round(float(probabilities[column]), 6)
        is_given = bool(chosen[column])
        explanations.append(Explanation(profile.names[column], probability, is_given, parts))
    return explanations


@dataclass(frozen=True)
class _Occluder:
    runner: Runner
    profile: Profile
    wanted: np.ndarray  # the labels

    def log_odds(self, text: str, spans: Sequence[Span]) -> np.ndarray:
        """A row for the whole text, then one for the text without each span."""
        runner, profile, wanted = self.runner, self.profile, self.wanted
        # A lone part would leave nothing, and nothing has no score.
        removed = [(text[:start] + text[end:].lstrip(" ")).strip() or "." for start, end in spans]
        recipe = profile.recipe
        spec, *others = recipe.scorers
        if others or recipe.features.texts or recipe.features.words or recipe.cascade:
            # No one score stands behind the decision, so follow the probability itself.
            return logit(predict(runner, profile, [text, *removed]).probabilities, 1e-9)
        masked = isinstance(spec, MaskSlotModel) and spec.long != "max"
        variants = [text, *([redact(text, span) for span in spans] if masked else removed)]
        if spec.joint:  # The prompt must list the same labels as it did for the prediction.
            shortlist = let_through(recipe, embedded(Observer(runner, [text]), recipe))
            wanted = np.ones_like(wanted) if shortlist is None else shortlist[0]
        pairs = np.tile(wanted, (len(variants), 1))
        return runner.scores(spec, variants, recipe.phrases, pairs).scores

    def by_window(self, text: str, spans: Sequence[Span]) -> np.ndarray:
        """The same rows for the best window. The windows stay put, so few change with each span."""
        spec = self.profile.recipe.scorers[0]
        (bounds,) = self.runner.backend(spec).windows([text])
        starts, ends = np.array(spans).reshape(-1, 2).T
        best = np.full((1 + len(spans), len(self.wanted)), -np.inf)
        for (left, right), handicap in zip(bounds, spec.handicaps(len(bounds)), strict=True):
            inside = np.flatnonzero((starts < right) & (ends > left))
            clipped = np.clip([spans[index] for index in inside.tolist()], left, right) - left
            own = [(start, end) for start, end in clipped.tolist()]
            found = self.log_odds(text[left:right], own) - handicap
            changed = np.maximum(best[1 + inside], found[1:])
            best = np.maximum(best, found[0])
            best[1 + inside] = changed
        return best
