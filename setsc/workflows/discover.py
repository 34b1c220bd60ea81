"""A corpus's themes: clusters of its embeddings. They find topics, and not moods."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.difference import LEVEL, Sums, difference
from setsc.calibration.few_shot.ridge import unit
from setsc.errors import SetscError
from setsc.files.read.cleaning import cleaned
from setsc.files.read.documents import Corpus
from setsc.models import hub
from setsc.pipeline.predicting import predict
from setsc.pipeline.specs import LARGER_EMBEDDER, embedder_named, small_embedder
from setsc.profile import Profile, plain
from setsc.runtime import Runtime
from setsc.sampling import seeded_sample
from setsc.scoring.spec import EmbedderSpec
from setsc.wording import excerpt

THEMES = 30
_MISSED_THEMES = 8
_SMALLEST_THEME = 8  # documents, on average
_FEWEST_DOCUMENTS = 10
_MOST_DOCUMENTS = 3000  # of each file
# These two keep a run under a minute on two cores. A text's start is enough to tell its topic.
_CHARACTERS_EACH = 400
_CHARACTERS_IN_ALL = 800_000
_CHARACTERS_KEPT = 5000  # before any cleaning
_KEYWORDS = 6
_EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    id: str
    text: str


@dataclass(frozen=True)
class Theme:
    keywords: list[str]
    share: float
    examples: list[Example]
    members: list[int]  # places in the sample
    missed: float | None = None  # the share of its documents that the profile's labels miss
    earlier_share: float | None = None
    grew: bool | None = None  # by more than chance, allowing for the number of themes


@dataclass(frozen=True)
class Discovered:
    themes: list[Theme]
    documents: int  # in the sample


def sample_of(corpus: Corpus, seed: int) -> list[Example]:
    """In random order, so that any start of it is a sample too."""
    texts = (Example(each.id, each.text[:_CHARACTERS_KEPT]) for each in corpus if each.text.strip())
    drawn = seeded_sample(texts, _MOST_DOCUMENTS, seed)
    if len(drawn) < _FEWEST_DOCUMENTS:
        raise SetscError(
            f"Themes need at least {_FEWEST_DOCUMENTS} documents with text, and {corpus.name} has "
            f"{len(drawn)}. Check --text-column, or give a larger file."
        )
    return [drawn[place] for place in np.random.default_rng(seed).permutation(len(drawn))]


def discover(
    runtime: Runtime,
    documents: Sequence[Example],
    profile: Profile | None = None,
    earlier: Sequence[Example] = (),
) -> Discovered:
    """What has grown comes first, or else what the profile misses, or else the largest."""
    settings = runtime.settings
    clean = settings.clean or bool(profile and profile.clean)
    room = _CHARACTERS_IN_ALL // (2 if earlier else 1)
    texts = _starts(documents, room, clean)
    old_texts = _starts(earlier, room, clean)
    embedder = _embedder(runtime, profile)
    with runtime.runner.progress.task("Reading", len(texts) + len(old_texts)):
        is_missed = _missed(runtime, profile, embedder, texts) if profile else None
        every = runtime.runner.vectors(embedder, [*texts, *old_texts], counted=True)
    every = unit(every - every.mean(axis=0))
    clusters = _clusters(every, None if earlier else is_missed, settings.seed)
    now, before = np.split(clusters, [len(texts)])
    keywords = _keywords(texts, now)

    themes = []
    merits = []
    for number in np.unique(now).tolist():
        members = np.flatnonzero(now == number)
        centre = every[members].mean(axis=0)
        nearest_first = members[np.argsort(-every[members] @ centre)].tolist()
        typical = list({texts[row]: row for row in reversed(nearest_first)}.values())
        typical = sorted(typical, key=nearest_first.index)[:_EXAMPLES]
        examples = [
            Example(documents[row].id, excerpt(documents[row].text, _CHARACTERS_EACH))
            for row in typical
        ]
        theme = Theme(keywords[number], len(members) / len(texts), examples, members.tolist())
        merit = (0.0, theme.share)
        if is_missed is not None:
            theme = replace(theme, missed=float(is_missed[members].mean()))
            # Of those that are missed alike, a tight one is more likely a topic than a remainder.
            merit = (float(is_missed[members].mean()), _weight(every[members]))
        if earlier:
            growth = difference(
                Sums.of((now == number)[:, None]), Sums.of((before == number)[:, None])
            )
            has_risen = bool(growth.gap[0] > 0)
            p_value = float(growth.p_value[0])
            grew = has_risen and p_value < LEVEL / (clusters.max() + 1)
            theme = replace(theme, earlier_share=float((before == number).mean()), grew=bool(grew))
            merit = (float(has_risen), -p_value if has_risen else p_value)
        themes.append(theme)
        merits.append(merit)
    order = sorted(range(len(themes)), key=merits.__getitem__, reverse=True)
    return Discovered([themes[index] for index in order], len(texts))


def _weight(points: np.ndarray) -> float:
    """The sum of each point's mean cosine with the others."""
    total = points.sum(axis=0)
    return float(total @ total - len(points)) / max(len(points) - 1, 1)


def _starts(documents: Sequence[Example], room: int, clean: bool) -> list[str]:
    texts = (cleaned(each.text) if clean else each.text for each in documents)
    starts = [text.strip()[:_CHARACTERS_EACH] or "." for text in texts]
    return starts[: 1 + np.searchsorted(np.cumsum(list(map(len, starts))), room)]


def _embedder(runtime: Runtime, profile: Profile | None) -> EmbedderSpec:
    settings = runtime.settings
    if settings.model:
        return embedder_named(settings.model[0], settings, runtime.hardware)
    own = profile.scorers[0] if profile else None
    if isinstance(own, EmbedderSpec) and own.model != hub.full_name(LARGER_EMBEDDER):
        return own
    return small_embedder(profile.specs if profile else (), settings, runtime.hardware)


def _missed(
    runtime: Runtime, profile: Profile, embedder: EmbedderSpec, texts: Sequence[str]
) -> np.ndarray:
    """The texts that are least likely to have a label.

    A large model would take hours, so the embedder's own reading of the labels stands in for it.
    """
    is_quick = all(spec.revision == embedder.revision for spec in profile.specs)
    judge = replace(profile, clean=False) if is_quick else plain(profile.labels, [embedder])
    outcome = predict(runtime.runner, judge, texts)
    # Every text has a label of a one_of group, which says nothing of what is covered.
    free = [place for place, label in enumerate(profile.labels) if not label.one_of]
    likeliest = outcome.probabilities[:, free or slice(None)].max(axis=1)
    if is_quick and profile.calibrated and free:
        return likeliest < 0.5
    return likeliest <= np.quantile(likeliest, 0.2)


def _clusters(points: np.ndarray, is_missed: np.ndarray | None, seed: int) -> np.ndarray:
    """The missed texts are clustered apart, or a small topic would be lost in a large one."""
    if is_missed is None:
        return _k_means(points, THEMES, seed)
    clusters = np.zeros(len(points), int)
    clusters[is_missed] = _k_means(points[is_missed], _MISSED_THEMES, seed)
    covered = _k_means(points[~is_missed], THEMES - _MISSED_THEMES, seed)
    clusters[~is_missed] = _MISSED_THEMES + covered
    return clusters


def _k_means(points: np.ndarray, most: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(most, len(points) // _SMALLEST_THEME)
    if count < 2:
        return np.zeros(len(points), int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of equal texts
        return KMeans(count, n_init=4, random_state=seed).fit_predict(points)


def _keywords(texts: Sequence[str], clusters: np.ndarray) -> dict[int, list[str]]:
    """The words that are in many of a cluster's texts, and in few of the others."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"[^\W\d_]{3,30}")
    # The first text keeps the vocabulary from being empty, which scikit-learn refuses.
    counts = counter.fit_transform(["theme", *texts])[1:]
    words = counter.get_feature_names_out()
    overall = np.asarray(counts.mean(axis=0)).ravel() + 1 / len(texts)
    found = {}
    for number in np.unique(clusters).tolist():
        inside = np.asarray(counts[clusters == number].mean(axis=0)).ravel()
        merit = inside * np.log1p(inside / overall)
        found[number] = [str(words[n]) for n in np.argsort(-merit)[:_KEYWORDS] if merit[n]]
    return found
