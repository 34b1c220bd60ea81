"""Every method, prompt and ensemble member on the test documents, by the path `classify` takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.data.dataset import DEV_ROWS, Dataset, Origin
from setsc.data.digests import is_among
from setsc.data.labels import Label
from setsc.data.predictions import Decisions
from setsc.data.sampling import CorpusSample
from setsc.fit.choosing import best_method, candidates, choose
from setsc.fit.hints import advise
from setsc.fit.observing import as_read, predict_each
from setsc.fit.routes import as_asked
from setsc.fit.runtime import Runtime
from setsc.fit.timing import Forecast, forecast
from setsc.fit.training import Trainer, with_duplicates
from setsc.messages import SetscError, UsageError, counted, log
from setsc.profile import Profile, Recipe
from setsc.report.benchmarks import Benchmark
from setsc.report.metrics import commonest, f1_change, measure, shortlist_ceilings
from setsc.report.ratings import Baseline, Evaluated, Results, Variant
from setsc.scoring.prompts import load_prompt
from setsc.settings import Settings


@dataclass(frozen=True)
class Splits:
    test: Dataset
    dev: Dataset | None  # on which the profile is fitted first
    benchmark: Benchmark | None

    def prepared(
        self,
        labels: Sequence[Label] | None,
        limit: int | None,
        dev_limit: int | None,
        settings: Settings,
    ) -> "Splits":
        """For the labels given, or else those in the data. A benchmark's may be narrowed down."""
        test, dev, benchmark = self.test, self.dev, self.benchmark
        unknown = {label.name for label in labels or ()} - {label.name for label in test.labels}
        if benchmark and unknown:
            raise UsageError(f"{benchmark.name} has no label {min(unknown)!r}. Use its own names.")
        in_data = sorted({*test.labels, *(dev or test).labels}, key=lambda label: label.name)
        labels = labels or (test.labels if benchmark else in_data)
        test = test.relabelled(labels).settled().take(slice(limit))
        if dev:
            dev = dev.relabelled(labels).settled(settings.new_label)
            dev = dev.sampled(dev_limit or (DEV_ROWS if benchmark else None), settings.seed)
        if benchmark and (len(test.documents) < benchmark.test_rows or dev_limit):
            benchmark = benchmark.in_part()
        return Splits(test, dev, benchmark)


def evaluate(
    runtime: Runtime, start: Profile, splits: Splits, corpus: CorpusSample | None = None
) -> Evaluated:
    settings = runtime.settings
    test, dev, benchmark = splits.test, splits.dev, splits.benchmark
    test = test.relabelled(start.labels)
    trainer = None
    if dev:
        trainer = Trainer(runtime, start.recipe, dev, corpus)
        chosen = choose(trainer, start.recipe, benchmark.prompt if benchmark else None)
        trainer, profile = chosen.trainer, chosen.chosen.profile
        methods = {name: fitted.profile for name, fitted in chosen.by_method.items()}
    else:
        advise(start.recipe, test.texts)
        profile = start
        methods = _beside_uncalibrated(start)
    plain = replace(start.recipe, clean=profile.recipe.clean)
    prompts = {}
    for name in settings.prompt if len(settings.prompt) > 1 else ():
        worded = [spec.asked_with(load_prompt(name)) for spec in plain.scorers]
        prompts[name] = _variant(trainer, plain.uncalibrated(worded))
    members = {}
    for spec in profile.recipe.scorers if len(profile.recipe.scorers) > 1 else ():
        alone = profile.recipe.uncalibrated([spec])
        members[spec.model] = _variant(trainer, alone, "temperature" if benchmark else None)

    learned = set(profile.record.dev_digests)
    unseen = [row for row, each in enumerate(test.documents) if not is_among(each, learned)]
    seen_in_dev = len(test.documents) - len(unseen)
    if not benchmark:  # The paper rates every row of its slice.
        test = _without_learned(test, unseen)

    # Every test row counts, even one that a sheet marks as not random.
    gold = with_duplicates(test, as_read(profile.recipe, test.texts)).with_origin(Origin.UNKNOWN)
    every = [*methods.values(), *prompts.values(), *members.values()]
    passes = len({spec for each in every for spec in each.recipe.slowest})
    with runtime.progress.task("Scoring test", len(test.documents), passes):
        found = iter(predict_each(runtime.runner, every, test.texts, settings.decision))
    by_method = {name: next(found) for name in methods}

    def rated(profiles: dict[str, Profile]) -> dict[str, Variant]:
        decided = [next(found) for _ in profiles]
        variants: dict[str, Variant] = {}
        for (name, each), own in zip(profiles.items(), decided, strict=True):
            change = f1_change(gold, own, decided[0], settings.seed) if variants else None
            variants[name] = Variant(each, measure(gold, own, settings.seed), change)
        return variants

    predictions = by_method[profile.method]
    for row, error in predictions.errors.items():
        log.warning(f"{test.documents[row].place}: {error}.")
    kept = ~np.isnan(predictions.masked)
    papers = by_method.get("temperature")
    stored, outdated = profile.record.trust, profile.outdated_verdicts(settings.decision)
    return Evaluated(
        profile=profile,
        rows=gold,
        decisions=predictions,
        methods={name: measure(gold, each, settings.seed) for name, each in by_method.items()},
        profiles=methods,
        decided=by_method,
        baseline=_baseline(gold, dev, profile, by_method, settings.seed),
        against_temperature={
            name: f1_change(gold, each, papers, settings.seed)
            for name, each in by_method.items()
            if papers and each is not papers
        },
        seen_in_dev=seen_in_dev,
        shortlist=shortlist_ceilings(gold, kept) if profile.recipe.shortlist else None,
        prompts=rated(prompts),
        members=rated(members),
        benchmark=benchmark,
        stored={} if trainer else {n: t for n, t in stored.items() if n not in outdated},
    )


def _beside_uncalibrated(profile: Profile) -> dict[str, Profile]:
    """Where that takes no more scores than the profile does."""
    plain = profile.recipe.uncalibrated()
    if profile.recipe.cascade or plain.is_lookup:
        return {profile.method: profile}
    return {"uncalibrated": Profile.of(plain), profile.method: profile}


def _variant(trainer: Trainer | None, plain: Recipe, method: str | None = None) -> Profile:
    if not trainer:
        return Profile.of(plain)
    found = best_method(trainer, as_asked(trainer, plain))
    return (found.by_method[method] if method else found.chosen).profile


def _baseline(
    gold: Dataset, dev: Dataset | None, profile: Profile, found: Mapping[str, Decisions], seed: int
) -> Baseline:
    """With no dev to count them in, each row gets the commonest labels of the other half."""
    source = "dev"
    trust = profile.record.trust
    if dev:
        rates = [_rates(dev.take(dev.typical))]
    elif trust and (rows := len(profile.record.held_out or profile.record.dev_digests)):
        supports = [trust[name].support if name in trust else 0 for name in profile.names]
        rates = [np.minimum(np.array(supports) / rows, 1)]
    else:
        source = "these rows"
        rates = [_rates(gold.take(slice(start, None, 2))) for start in (1, 0)]
    turns = np.arange(len(gold.targets)) % len(rates)
    given = np.array(list(map(commonest, rates)))
    always = Decisions(np.array(rates)[turns], given[turns])
    names = np.compress(given.any(axis=0), profile.names).tolist()
    leads = {method: f1_change(gold, each, always, seed) for method, each in found.items()}
    return Baseline(names, source, measure(gold, always, seed), leads)


def _rates(rows: Dataset) -> np.ndarray:
    return rows.truth.sum(axis=0) / np.maximum(rows.known.sum(axis=0), 1)


def _without_learned(test: Dataset, unseen: Sequence[int]) -> Dataset:
    if not unseen:
        raise SetscError(
            f"The fit has learned every row of {test.documents[0].source}, so none can measure it. "
            "Give other rows. `setsc calibrate` prints held-out figures for these."
        )
    if seen := len(test.documents) - len(unseen):
        log.info(f"Left out {counted(seen, 'test document')} that the fit has learned.")
    if blank := sum(not text.strip() for text in test.texts):
        log.info(f"With no text, {counted(blank, 'test document')} got no label.")
    return test.take(unseen)


def forecast_of(runtime: Runtime, start: Profile, splits: Splits) -> Forecast:
    """With the prompt that a benchmark would give the model."""
    given = runtime.settings.prompt
    if (benchmark := splits.benchmark) and not start.is_fitted:
        start = start.with_specs(lambda spec: candidates(spec, given, benchmark.prompt)[-1])
    texts = [*(splits.dev.texts if splits.dev else ()), *splits.test.texts]
    return forecast(runtime.runner, start, texts, runtime.hardware_for(start).memory)


def evaluate_all(runs: Mapping[tuple[str, str], tuple[Runtime, Profile, Splits]]) -> Results:
    """The runs go by model and benchmark. Every model is checked before any is scored."""
    for runtime, start, _ in runs.values():
        for spec in start.recipe.specs:
            runtime.runner.backend(spec).check(start.recipe.phrases, runtime.hardware)
    results: Results = defaultdict(dict)
    for (model, benchmark), (runtime, start, splits) in runs.items():
        log.info(f"{model} on {benchmark}.")
        found = evaluate(runtime, start, splits)
        if first := next(iter(results[benchmark].values()), None):
            ours, theirs = (each.decided["temperature"] for each in (found, first))
            change = f1_change(found.rows, ours, theirs, runtime.settings.seed)
            found = replace(found, against_first=change)
        results[benchmark][model] = found
    return results
