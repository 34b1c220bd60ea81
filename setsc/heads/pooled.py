"""One regression over all dev pairs, on the scores and on whatever was learned from examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import scipy

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence, Features, logit, sigmoid
from setsc.heads.probe import Probe
from setsc.heads.texts import TextModel, fit_texts
from setsc.heads.words import WordModel, fit_words

_SLOPE_PENALTY = 3.0
_BIAS_PENALTY = 1.0
_INTERCEPT_PENALTY = 0.001
# Learned features are nearly alike, and a loose fit would read meaning into their differences.
# The limit keeps the penalty from outweighing a small dev set.
_MORE_FOR_EACH_LEARNED = 2.0
_MOST_FOR_EACH_PAIR = 0.1
_LARGEST_Z = 8.0  # Far outside what dev showed, a square should not go on growing.
_LEAST_SUPPORT = 5  # Stored profiles' slopes depend on it, so it is part of their format.
_TRUSTS = np.linspace(1, 0, 11)

WORDS = "words"  # the name of the part that is learned from them


@dataclass(frozen=True)
class Regression:
    slopes: dict[str, float]  # by feature
    biases: np.ndarray

    def logits(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.biases + sum(features[name] * slope for name, slope in self.slopes.items())


def regress(
    features: Mapping[str, np.ndarray], targets: np.ndarray, learned: int = 0
) -> Regression:
    """Pairs whose target is NaN take no part. A label with no others gets the mean bias.

    `learned` counts the features that come from examples and not from scores.
    scikit-learn's regression takes neither soft targets nor a penalty for each weight.
    """
    used = ~np.isnan(targets)
    count = len(features)
    labels = targets.shape[1]
    if not used.any():
        return Regression(dict.fromkeys(features, 0.0), np.zeros(labels))
    design = np.stack([feature[used] for feature in features.values()], axis=1)
    columns = np.nonzero(used)[1]
    targets = targets[used]
    centre = design.mean(axis=0)
    scale = design.std(axis=0)
    scale[scale < 1e-9] = np.inf  # A constant feature says nothing.
    standard = (design - centre) / scale
    more = min(_MORE_FOR_EACH_LEARNED * learned, _MOST_FOR_EACH_PAIR * len(targets))
    penalties = [_INTERCEPT_PENALTY, _SLOPE_PENALTY + more, _BIAS_PENALTY]
    penalty = np.repeat(penalties, [1, count, labels])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = weights[0] + standard @ weights[1 : 1 + count] + weights[1 + count :][columns]
        errors = sigmoid(logits) - targets
        by_label = np.bincount(columns, errors, labels)
        gradient = np.concatenate([[errors.sum()], errors @ standard, by_label])
        fit = np.logaddexp(0, logits).sum() - targets @ logits
        return fit + penalty @ weights**2 / 2, gradient + penalty * weights

    start = np.zeros(len(penalty))
    start[0] = np.log((targets.sum() + 1) / ((1 - targets).sum() + 1))
    minimize = scipy.optimize.minimize
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-9}).x
    intercept, slopes, biases = np.split(best, [1, 1 + count])
    slopes = slopes / scale
    named = dict(zip(features, slopes.tolist(), strict=True))
    return Regression(named, biases + intercept - centre @ slopes)


Learner = TextModel | WordModel | Probe  # the few-shot features


Learned = Mapping[str, tuple[Learner, Features]]  # each with its held-out features


@dataclass(frozen=True)
class Moments:
    means: np.ndarray  # of each label's scores on dev
    spreads: np.ndarray


@dataclass(frozen=True)
class Shrinkage:
    """A few-shot fit is mixed with the zero-shot one, as far as cross-validation prefers that."""

    zero_shot: Regression
    trust: np.ndarray  # the few-shot log-odds' share, for each label


@dataclass(frozen=True)
class Pooled:
    kind: Literal["pooled"] = field(default="pooled", kw_only=True)

    moments: dict[str, Moments]  # by scorer
    support: np.ndarray  # each label's positives in dev
    regression: Regression
    learned: dict[str, Learner] = field(default_factory=dict)
    shrinkage: Shrinkage | None = None

    @property
    def stages(self) -> tuple["Pooled"]:
        return (self,)

    def features(self, evidence: Evidence) -> Features:
        learned = {name: model.features(evidence) for name, model in self.learned.items()}
        return _score_features(evidence, self.moments, self.support) | _named(learned)

    def logits(self, features: Features) -> np.ndarray:
        logits = self.regression.logits(features)
        if not self.shrinkage:
            return logits
        trust = self.shrinkage.trust
        return trust * logits + (1 - trust) * self.shrinkage.zero_shot.logits(features)

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        return np.where(evidence.scored, sigmoid(self.logits(self.features(evidence))), np.nan)


@dataclass(frozen=True)
class DevProbabilities:
    fitted: np.ndarray
    held_out: np.ndarray  # from regressions without the document; if not asked for, as fitted


def learn_from_texts(evidence: Evidence, gold: Dataset, phrases: Sequence[str]) -> Learned:
    texts = fit_texts(evidence, gold, phrases)
    if not (evidence.words and evidence.words.pool):
        return {"texts": texts}
    return {"texts": texts, WORDS: fit_words(evidence.words, gold)}


def fit_pooled(
    evidence: Evidence, gold: Dataset, learned: Learned | None = None, validate: bool = False
) -> tuple[Pooled, DevProbabilities]:
    """Sought rows and unscored pairs take no part. To `validate` also shrinks what was learned."""
    learned = learned or {}
    scored = evidence.scored
    counted = ~gold.sought
    seen = gold.take(counted).labels_known
    targets = np.where(scored & counted[:, None], gold.targets, np.nan)
    moments = {name: _moments(scores[gold.whole]) for name, scores in evidence.all_scores.items()}
    support = gold.rates * gold.whole.sum()
    support[~seen] = np.median(support[seen]) if seen.any() else 0
    plain = _score_features(evidence, moments, support)
    features = plain | _named({name: own for name, (_, own) in learned.items()})
    models = {name: model for name, (model, _) in learned.items()}

    def fit(some: Features, wanted: np.ndarray) -> Regression:
        return regress(some, wanted, learned=len(some) - len(plain))

    def cross_validated(some: Features) -> np.ndarray:
        logits = np.zeros(targets.shape)
        for fold in gold.folds():
            logits[fold] = fit(some, np.where(fold[:, None], np.nan, targets)).logits(some)[fold]
        return logits

    model = Pooled(moments, support, fit(features, targets), models)
    held_out = cross_validated(features) if validate else model.logits(features)
    if validate and learned:
        zero_shot = cross_validated(plain)
        # There was nothing to learn of a label that is unknown throughout.
        trust = np.where(seen, _trust(held_out, zero_shot, targets), 0.0)
        held_out = trust * held_out + (1 - trust) * zero_shot
        model = replace(model, shrinkage=Shrinkage(fit(plain, targets), trust))
    both = (np.where(scored, sigmoid(x), np.nan) for x in (model.logits(features), held_out))
    return model, DevProbabilities(*both)


def fit_best(
    evidence: Evidence, gold: Dataset, learned: Learned, validate: bool
) -> tuple[Pooled, DevProbabilities]:
    """With the evidence of the words, unless held-out rows are predicted better without it."""
    if not evidence.words:
        return fit_pooled(evidence, gold, learned, validate)
    others = {name: part for name, part in learned.items() if name != WORDS}
    without = fit_pooled(replace(evidence, words=None), gold, others, validate=True)
    fits = [without, fit_pooled(evidence, gold, learned, validate=True)]
    targets = np.where(gold.sought[:, None], np.nan, gold.targets)
    return min(fits, key=lambda fit: _log_loss(logit(fit[1].held_out, 1e-12), targets))


def _log_loss(logits: np.ndarray, targets: np.ndarray) -> float:
    """The sum over the pairs that are known in both."""
    known = ~np.isnan(logits + targets)
    return float((np.logaddexp(0, logits[known]) - targets[known] * logits[known]).sum())


def _trust(few_shot: np.ndarray, zero_shot: np.ndarray, targets: np.ndarray) -> float:
    """The mean of the mixes, each weighted by its likelihood on held-out rows.

    Half of the prior is on the last, by which nothing of use was learned.
    """
    mixes = (trust * few_shot + (1 - trust) * zero_shot for trust in _TRUSTS)
    losses = np.array([_log_loss(mix, targets) for mix in mixes])
    prior = np.where(_TRUSTS == 0, len(_TRUSTS) - 1, 1)
    return float(np.average(_TRUSTS, weights=prior * np.exp(losses.min() - losses)))


def _named(parts: Mapping[str, Features]) -> Features:
    return {f"{part}.{name}": x for part, features in parts.items() for name, x in features.items()}


def _moments(scores: np.ndarray) -> Moments:
    """One pair's worth of the overall figures steadies each label's own."""
    known = scores[~np.isnan(scores)].astype(float)
    mean, variance = (known.mean(), known.var()) if known.size else (0.0, 1.0)
    count = (~np.isnan(scores)).sum(axis=0) + 1
    means = (np.nansum(scores, axis=0, dtype=float) + mean) / count
    spreads = np.sqrt((np.nansum((scores - means) ** 2, axis=0) + variance) / count) + 1e-6
    return Moments(means, spreads)


def _score_features(
    evidence: Evidence, moments: Mapping[str, Moments], support: np.ndarray
) -> Features:
    parts = {}
    scores = evidence.all_scores
    for scorer, on_dev in moments.items():
        known = ~np.isnan(scores[scorer])
        raw = np.where(known, scores[scorer], 0).astype(float)
        z = np.clip((raw - on_dev.means) / on_dev.spreads, -_LARGEST_Z, _LARGEST_Z)
        ranked = np.where(known, raw, -1e4)
        ranked_z = np.where(known, z, -1e4)
        count = np.maximum(known.sum(axis=1, keepdims=True), 1)
        features = {
            "score": raw,
            "score_below_best": raw - ranked.max(axis=1, keepdims=True),
            "score_log_share": raw - np.logaddexp.reduce(ranked, axis=1, keepdims=True),
            "document_mean": raw.sum(axis=1, keepdims=True) / count,
            "z": z,
            "z_below_best": z - ranked_z.max(axis=1, keepdims=True),
            "z_positive_squared": np.maximum(z, 0) ** 2,
            "z_share": np.exp(ranked_z - np.logaddexp.reduce(ranked_z, axis=1, keepdims=True)),
            # The same z means less for a common label than a rare one. Without the floor, the fit
            # would learn that a label with no positives in dev never applies.
            "z_by_support": z * np.log(np.maximum(support, _LEAST_SUPPORT)),
        }
        parts[scorer] = {name: feature * known for name, feature in features.items()}
    return _named(parts)
