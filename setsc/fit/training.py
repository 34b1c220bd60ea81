"""From a recipe and a data set to a profile, with the record of how it did out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.data.dataset import FOLDS, Dataset
from setsc.data.digests import sheet_key, text_digest
from setsc.data.labels import catch_all, is_otherwise, places_of
from setsc.data.predictions import Decisions
from setsc.data.sampling import CorpusSample
from setsc.fit.observing import Observer, as_read, observe, scoring_task
from setsc.fit.runtime import Runtime
from setsc.heads.decisions import FEW_POSITIVES
from setsc.heads.evidence import Evidence
from setsc.heads.head import Head, cross_validate, out_of_fold
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.heads.texts import alike, first_places
from setsc.messages import SetscError, counted, log, some
from setsc.profile import Profile, Recipe, Record, narrowed
from setsc.report.ratings import advised
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

_FEWEST_UNLABELLED = 20


@dataclass(frozen=True)
class Fitted:
    profile: Profile
    held_out: Decisions  # of each dev row, by a fit without it


class Trainer:
    """Fits recipes on one data set. A model reads each text once, and a recipe is fitted once."""

    def __init__(
        self, runtime: Runtime, plain: Recipe, dev: Dataset, corpus: CorpusSample | None = None
    ) -> None:
        """`plain` says what the labels are, and how texts are cleaned."""
        self.runtime = runtime
        self.runner = runner = runtime.runner
        self.settings = runtime.settings
        self.dev, texts = _ready(dev, plain)
        sought = [texts[row] for row in np.flatnonzero(self.dev.sought)]
        self.observer = Observer(runner, texts, sought, keeps_states=True)
        self.corpus = corpus
        # The texts of questions stay, or the corpus would lose its likeliest documents with them.
        others = besides(corpus.texts, self.dev.take(~self.dev.asked).texts) if corpus else []
        self.others = Observer(runner, list(filter(str.strip, as_read(plain, others))))
        self._fitted: dict[Recipe, Fitted] = {}

    def evidence(self, recipe: Recipe) -> Evidence:
        with scoring_task(self.runner, recipe, "Scoring dev", len(self.observer.texts)):
            observed = observe(self.observer, recipe)
        for row, error in observed.errors.items():
            log.warning(f"{self.dev.documents[row].place}: {error}.")
        return observed.evidence

    def fit(self, recipe: Recipe) -> Fitted:
        if recipe.cascade:  # The embedder is its first stage, and so no scorer besides.
            large = tuple(spec for spec in recipe.scorers if spec != recipe.embedder)
            recipe = replace(recipe, scorers=large)
        if recipe not in self._fitted:
            head = recipe.head(self.settings.goal)
            evidence = self.evidence(recipe)
            held_out = out_of_fold(cross_validate(head, evidence, self.dev, self.settings.seed))
            self._fitted[recipe] = self.recorded(recipe, head.fit(evidence, self.dev), held_out)
        return self._fitted[recipe]

    def recorded(self, recipe: Recipe, head: Head, held_out: Decisions) -> Fitted:
        digests = {*map(text_digest, self.dev.texts), *map(sheet_key, self.dev.documents)}
        is_calibrated = recipe.method != "uncalibrated"
        record = Record(is_calibrated, goal=self.settings.goal, dev_digests=tuple(sorted(digests)))
        profile = Profile(narrowed(recipe, head), head, record)
        return Fitted(audited(profile, held_out, self.dev), held_out)

    def check_against_corpus(self, embedder: EmbedderSpec, recipe: Recipe) -> None:
        """The embedder alone is quick enough to label the corpus's sample."""
        if self.dev.is_random_sample and len(self.others.texts) >= _FEWEST_UNLABELLED:
            fitted = self.fit(recipe.in_one_pass(embedder))
            quick = fitted.profile.recipe
            with scoring_task(self.runner, quick, "Embedding", len(self.others.texts)):
                seen = observe(self.others, fitted.profile.recipe, fitted.profile.head).evidence
            warn_if_unlike(self.dev, fitted.held_out, fitted.profile.head.predict_proba(seen))


def audited(profile: Profile, held_out: Decisions, dev: Dataset) -> Profile:
    """With the record of how it did on rows that it had not seen."""
    rated = dev.take(dev.rated)
    trust = advised(rated, held_out.take(dev.rated))
    residuals = zip(profile.names, residuals_of(dev, held_out.probabilities), strict=True)
    given = (tuple(np.flatnonzero(chosen).tolist()) for chosen in held_out.chosen[dev.rated])
    return profile.with_record(
        trust=dict(zip(profile.names, trust, strict=True)),
        residuals={name: found for name, found in residuals if found and dev.is_random_sample},
        held_out=dict(sorted(zip(map(text_digest, rated.texts), given, strict=True))),
    )


def besides(texts: Sequence[str], dev: Sequence[str]) -> list[str]:
    """The different texts, without those that are in dev."""
    taken = set(map(text_digest, dev))
    return [text for text in dict.fromkeys(texts) if text_digest(text) not in taken]


def with_duplicates(dev: Dataset, texts: Sequence[str]) -> Dataset:
    """With its groups and repeated rows, by these texts as the models read them."""
    exact = first_places(list(map(text_digest, texts)))
    groups = alike(texts)
    if groups.max() + 1 < FOLDS:  # Texts from a few templates still have to be told apart.
        groups = exact
    rows = first_places(list(zip(exact, map(np.ndarray.tobytes, dev.targets), strict=True)))
    repeated = ~dev.asked
    repeated[np.unique(rows, return_index=True)[1]] = False
    return replace(dev, groups=groups, repeated=repeated)


def _ready(dev: Dataset, recipe: Recipe) -> tuple[Dataset, list[str]]:
    """The rows that can be fitted on, and their texts as the models read them."""
    texts = as_read(recipe, dev.texts)
    rows = [row for row, text in enumerate(texts) if text.strip()]
    if len(rows) < len(texts):
        log.info(f"Left out {counted(len(texts) - len(rows), 'dev row')} with no text.")
    dev = dev.relabelled(recipe.labels).take(rows)
    texts = [texts[row] for row in rows]
    rated = [texts[row] for row in np.flatnonzero(dev.whole)]
    if len(rated) < FOLDS or len(set(map(text_digest, rated))) < 2:
        raise SetscError(
            f"Calibration needs at least {FOLDS} different labelled documents and has "
            f"{len(set(rated))}. Label more: 200 work well."
        )
    if not dev.truth.any():
        raise SetscError("No dev document has a label. Fill in the gold labels, or add rows.")
    # A label that is only ever yes or unknown would be learned as always true.
    one_sided = ~dev.known.all(axis=0) & ~(dev.targets == 0).any(axis=0)
    one_sided &= dev.truth.any(axis=0) & ~dev.truth[dev.asked].any(axis=0)
    if one_sided.any():
        if not (dev.targets == 0).any():
            raise SetscError("Dev has no pair that is known to be a no. Add rejected labels too.")
        names = some([recipe.names[column] for column in np.flatnonzero(one_sided)])
        log.warning(f"Dev has no known no for {names}, so its yeses are not used either.")
        dev.targets[:, one_sided] = np.nan
    dev = with_duplicates(dev, texts)
    _report_duplicates(dev.take(~dev.asked))
    return dev, texts


def _report_duplicates(dev: Dataset) -> None:
    sizes = np.bincount(dev.groups)
    conflicts = []
    for group in np.flatnonzero(sizes > 1):
        first, *others = np.flatnonzero(dev.groups == group).tolist()
        differing = (n for n in others if (abs(dev.targets[n] - dev.targets[first]) > 0).any())
        if (other := next(differing, None)) is not None:
            a = dev.documents[first]
            b = dev.documents[other]
            conflicts.append(f"{a.place} and {b.where if a.source == b.source else b.place}")
    if extra := len(dev.groups) - len(set(dev.groups)):
        notice = f"Dev has {counted(extra, 'duplicate')}, exact or near."
        log.info(f"{notice} Duplicates are held out together.")
    if conflicts:
        log.warning(f"Duplicate texts have conflicting labels. Check {some(conflicts, 10)}.")


def warn_of_thin_evidence(profile: Profile, dev: Dataset) -> None:
    names = profile.names
    positives = dev.truth[~dev.sought].sum(axis=0)
    support = {names[column]: positives[column] for column in dev.labels_known.nonzero()[0]}
    if not dev.random[dev.typical].all():
        log.warning("Dev has too few random rows, so its figures need not hold for the corpus.")
    if absent := [name for name, count in support.items() if not count]:
        notice = f"Hint: no dev row has {some(absent)}."
        log.info(f"{notice} For any that came after dev was labelled, add --new-label.")
    if rare := [f"{name} ({count})" for name, count in support.items() if count < FEW_POSITIVES]:
        log.warning(f"Too few positives in dev to trust the figures for: {some(rare)}.")
    if unsupported := profile.head.unsupported:
        listed = some([f"{names[label]} ({why})" for label, why in unsupported.items()])
        notice = f"The dev data cannot support the precision or recall target for: {listed}."
        log.warning(f"{notice} Lower the target, or label more examples.")


def warn_if_unlike(dev: Dataset, held_out: Decisions, on_corpus: np.ndarray) -> None:
    rows = replace(dev, weights=None).take(dev.random)
    on_dev = residuals_of(rows, held_out.probabilities[dev.random])
    each = zip(dev.labels, on_dev, map(Probabilities.of, on_corpus.T), strict=True)
    if unlike := [label.name for label, ours, theirs in each if ours and ours.is_unlike(theirs)]:
        log.warning(
            f"Dev is too unlike the corpus to be a random sample of it, in: {some(unlike, 8)}. "
            "Shares and figures may be off. Label a random sample of any newer documents, and "
            "give rows that you sought out to --examples."
        )


def with_new_labels(settings: Settings, dev: Dataset) -> Settings:
    """A label of which dev says nothing came after it."""
    named = {dev.labels[place].name for place in places_of(dev.labels, settings.new_label)}
    otherwise = settings.otherwise or catch_all(dev.labels)
    unknown = (dev.labels[place].name for place in np.flatnonzero(~dev.labels_known))
    new = [n for n in unknown if n not in named and not is_otherwise(n, otherwise)]
    if new:
        log.info(f"Dev was labelled without {some(new, 8)}, so its rows count as unknown there.")
    return replace(settings, new_label=[*settings.new_label, *new]) if new else settings
