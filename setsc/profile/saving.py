"""A profile as the records that its file holds."""

from setsc.calibration.audit import Trust
from setsc.calibration.cascade import Cascade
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
from setsc.scoring.prompts import Prompt
from setsc.scoring.spec import ScorerSpec


def to_records(profile: Profile) -> schema.Profile:
    labels = zip(profile.labels, profile.thresholds.tolist(), strict=True)
    return schema.Profile(
        labels=[_label(label, threshold) for label, threshold in labels],
        scorers=[_scorer(spec) for spec in profile.scorers],
        method=profile.method,
        calibrator=_calibrator(profile.calibrator),
        embedder=_scorer(profile.embedder) if profile.embedder else None,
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
        held_out={text: " ".join(map(str, given)) for text, given in profile.held_out.items()},
        example_files=profile.example_files,
        shortcuts=profile.shortcuts_taken,
    )


def _label(label: Label, threshold: float) -> schema.Label:
    return schema.Label(
        name=label.name,
        threshold=threshold,
        description=label.description,
        parent=label.parent,
        one_of=label.one_of,
        at_most_one_of=label.at_most_one_of,
        was=label.was,
    )


def _scorer(spec: ScorerSpec) -> schema.Scorer:
    return schema.Scorer(
        model=spec.model,
        revision=spec.revision,
        kind=spec.kind,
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


def _calibrator(
    calibrator: Temperature | Pooled | Cascade,
) -> schema.Temperature | schema.Pooled | schema.Cascade:
    if isinstance(calibrator, Temperature):
        return schema.Temperature(temperatures=calibrator.temperatures, weights=calibrator.weights)
    if isinstance(calibrator, Cascade):
        return schema.Cascade(
            cheap=_pooled(calibrator.cheap),
            least_doubt=calibrator.least_doubt,
            combined=_pooled(calibrator.combined),
        )
    return _pooled(calibrator)


def _pooled(stage: Pooled) -> schema.Pooled:
    return schema.Pooled(
        moments={name: _moments(moments) for name, moments in stage.moments.items()},
        support=stage.support,
        regression=_regression(stage.regression),
        learned={name: _learned(model) for name, model in stage.learned.items()},
        shrinkage=_shrinkage(stage.shrinkage) if stage.shrinkage else None,
    )


def _shrinkage(shrinkage: Shrinkage) -> schema.Shrinkage:
    return schema.Shrinkage(zero_shot=_regression(shrinkage.zero_shot), trust=shrinkage.trust)


def _learned(model: Learner) -> schema.Texts | schema.Probe | schema.Words:
    if isinstance(model, Probe):
        return _probe(model)
    if isinstance(model, WordModel):
        return _words(model)
    assert isinstance(model, TextModel)
    return _texts(model)


def _words(model: WordModel) -> schema.Words:
    return schema.Words(
        rates=model.rates,
        numbers=model.numbers,
        anchors=model.anchors,
        centre=model.centre,
        weights=model.weights,
        key_words=schema.KeyWords(weights=model.key_words.weights, offsets=model.key_words.offsets),
    )


def _texts(model: TextModel) -> schema.Texts:
    return schema.Texts(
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


def _prompt(prompt: Prompt) -> schema.Prompt:
    return schema.Prompt(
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


def _regression(regression: Regression) -> schema.Regression:
    return schema.Regression(slopes=regression.slopes, biases=regression.biases)


def _moments(moments: Moments) -> schema.Moments:
    return schema.Moments(means=moments.means, spreads=moments.spreads)


def _themes(themes: Themes) -> schema.Themes:
    return schema.Themes(
        by_embedding=themes.by_embedding, by_likeness=themes.by_likeness, weights=themes.weights
    )


def _probe(probe: Probe) -> schema.Probe:
    return schema.Probe(
        scorer=probe.scorer,
        rates=probe.rates,
        centres=probe.centres,
        shared=probe.shared,
        own=probe.own,
    )


def _goal(goal: Goal) -> schema.Goal:
    return schema.Goal(
        objective=goal.objective,
        min_precision=goal.min_precision,
        min_recall=goal.min_recall,
        cost_fp=goal.cost_fp,
        cost_fn=goal.cost_fn,
    )


def _trust(trust: Trust) -> schema.Trust:
    return schema.Trust(
        support=trust.support,
        precision=trust.precision,
        recall=trust.recall,
        f1=trust.f1,
        precision_interval=trust.precision_interval,
        recall_interval=trust.recall_interval,
        verdict=trust.verdict,
        advice=trust.advice,
    )


def _residuals(residuals: Residuals) -> schema.Residuals:
    return schema.Residuals(
        rows=residuals.rows,
        mean=residuals.mean,
        variance=residuals.variance,
        mean_probability=residuals.mean_probability,
        slope=_slope(residuals.slope) if residuals.slope else None,
    )


def _slope(slope: Slope) -> schema.Slope:
    return schema.Slope(
        value=slope.value, error=slope.error, probability_variance=slope.probability_variance
    )
