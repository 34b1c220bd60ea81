"""A profile from the records that its file holds."""

import numpy as np

from setsc.calibration.audit import Trust
from setsc.calibration.cascade import Cascade
from setsc.calibration.few_shot.key_words import KeyWords
from setsc.calibration.few_shot.probe import Probe
from setsc.calibration.few_shot.texts import TextModel
from setsc.calibration.few_shot.themes import Themes
from setsc.calibration.few_shot.words import WordModel
from setsc.calibration.goal import Goal
from setsc.calibration.pooled import Learner, Moments, Pooled, Shrinkage
from setsc.calibration.regression import Regression
from setsc.calibration.residuals import Residuals, Slope
from setsc.calibration.temperature import Temperature
from setsc.labels import Label
from setsc.profile import Profile, schema
from setsc.scoring.kinds import KINDS
from setsc.scoring.prompts import Prompt
from setsc.scoring.spec import EmbedderSpec, ScorerSpec


def from_records(profile: schema.Profile) -> Profile:
    return Profile(
        labels=tuple(_label(label) for label in profile.labels),
        thresholds=np.array([label.threshold for label in profile.labels]),
        scorers=tuple(_scorer(spec) for spec in profile.scorers),
        method=profile.method,
        calibrator=_calibrator(profile.calibrator),
        embedder=_embedder(profile.embedder) if profile.embedder else None,
        reads_whole=profile.reads_whole,
        shortlist=profile.shortlist,
        clean=profile.clean,
        otherwise=profile.otherwise,
        calibrated=profile.calibrated,
        goal=_goal(profile.goal) if profile.goal else None,
        new_labels=profile.new_labels,
        trust={name: _trust(trust) for name, trust in profile.trust.items()},
        residuals={name: _residuals(each) for name, each in profile.residuals.items()},
        fingerprints=profile.fingerprints,
        dev_digests=profile.dev_digests,
        held_out={text: tuple(map(int, given.split())) for text, given in profile.held_out.items()},
        example_files=profile.example_files,
        cascade_share=profile.shortcuts.get("cascade", {}).get("share"),
        shortcut_costs=profile.shortcuts,
    )


def _label(label: schema.Label) -> Label:
    return Label(
        name=label.name,
        description=label.description,
        parent=label.parent,
        one_of=label.one_of,
        at_most_one_of=label.at_most_one_of,
        was=label.was,
    )


def _scorer(spec: schema.Scorer) -> ScorerSpec:
    return KINDS[spec.kind](
        model=spec.model,
        revision=spec.revision,
        dtype=spec.dtype,
        prompt=_prompt(spec.prompt),
        max_tokens=spec.max_tokens,
        mode=spec.mode,
        seed=spec.seed,
        long=spec.long,
        int8=spec.int8,
        prefix=spec.prefix,
        int8_arithmetic=spec.int8_arithmetic,
        int8_throughout=spec.int8_throughout,
        read_once=spec.read_once,
    )


def _embedder(record: schema.Scorer) -> EmbedderSpec:
    spec = _scorer(record)
    if not isinstance(spec, EmbedderSpec):
        raise ValueError("its embedder is no embedding model")
    return spec


def _calibrator(
    calibrator: schema.Temperature | schema.Pooled | schema.Cascade,
) -> Temperature | Pooled | Cascade:
    if isinstance(calibrator, schema.Temperature):
        return Temperature(temperatures=calibrator.temperatures, weights=calibrator.weights)
    if isinstance(calibrator, schema.Cascade):
        return Cascade(
            cheap=_pooled(calibrator.cheap),
            least_doubt=calibrator.least_doubt,
            combined=_pooled(calibrator.combined),
        )
    return _pooled(calibrator)


def _pooled(stage: schema.Pooled) -> Pooled:
    return Pooled(
        moments={name: _moments(moments) for name, moments in stage.moments.items()},
        support=stage.support,
        regression=_regression(stage.regression),
        learned={name: _learned(model) for name, model in stage.learned.items()},
        shrinkage=_shrinkage(stage.shrinkage) if stage.shrinkage else None,
    )


def _shrinkage(shrinkage: schema.Shrinkage) -> Shrinkage:
    return Shrinkage(zero_shot=_regression(shrinkage.zero_shot), trust=shrinkage.trust)


def _learned(model: schema.Texts | schema.Probe | schema.Words) -> Learner:
    if isinstance(model, schema.Probe):
        return _probe(model)
    if isinstance(model, schema.Words):
        return _words(model)
    return _texts(model)


def _words(model: schema.Words) -> WordModel:
    return WordModel(
        rates=model.rates,
        numbers=model.numbers,
        anchors=model.anchors,
        centre=model.centre,
        weights=model.weights,
        key_words=KeyWords(model.key_words.weights, model.key_words.offsets),
    )


def _texts(model: schema.Texts) -> TextModel:
    return TextModel(
        rates=model.rates,
        centre=model.centre,
        embedding_weights=model.embedding_weights,
        grams=model.grams,
        idf=model.idf,
        values=model.values,
        indices=model.indices,
        starts=model.starts,
        dual_weights=model.dual_weights,
        corpus=_texts(model.corpus) if model.corpus else None,
        themes=_themes(model.themes) if model.themes else None,
    )


def _prompt(prompt: schema.Prompt) -> Prompt:
    return Prompt(
        name=prompt.name,
        about=prompt.about,
        question=prompt.question,
        hypothesis=prompt.hypothesis,
        phrase=prompt.phrase,
        layout=prompt.layout,
        list_layout=prompt.list_layout,
        reply=prompt.reply,
        chat=prompt.chat,
        answers=prompt.answers,
    )


def _regression(regression: schema.Regression) -> Regression:
    return Regression(slopes=regression.slopes, biases=regression.biases)


def _moments(moments: schema.Moments) -> Moments:
    return Moments(means=moments.means, spreads=moments.spreads)


def _themes(themes: schema.Themes) -> Themes:
    return Themes(
        by_embedding=themes.by_embedding, by_likeness=themes.by_likeness, weights=themes.weights
    )


def _probe(probe: schema.Probe) -> Probe:
    return Probe(
        scorer=probe.scorer,
        rates=probe.rates,
        centres=probe.centres,
        shared=probe.shared,
        own=probe.own,
    )


def _goal(goal: schema.Goal) -> Goal:
    return Goal(
        objective=goal.objective,
        min_precision=goal.min_precision,
        min_recall=goal.min_recall,
        cost_fp=goal.cost_fp,
        cost_fn=goal.cost_fn,
    )


def _trust(trust: schema.Trust) -> Trust:
    return Trust(
        support=trust.support,
        precision=trust.precision,
        recall=trust.recall,
        f1=trust.f1,
        precision_interval=trust.precision_interval,
        recall_interval=trust.recall_interval,
        verdict=trust.verdict,
        advice=trust.advice,
    )


def _residuals(residuals: schema.Residuals) -> Residuals:
    return Residuals(
        rows=residuals.rows,
        mean=residuals.mean,
        variance=residuals.variance,
        mean_probability=residuals.mean_probability,
        slope=_slope(residuals.slope) if residuals.slope else None,
    )


def _slope(slope: schema.Slope) -> Slope:
    return Slope(
        value=slope.value, error=slope.error, probability_variance=slope.probability_variance
    )
