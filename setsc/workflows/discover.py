"""A corpus's themes: clusters of its embeddings. They find topics, and not moods."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from setsc.data.digests import first_of_each
from setsc.data.read.cleaning import readable
from setsc.data.read.documents import Corpus
from setsc.data.sampling import seeded_sample, shuffled
from setsc.fit.observing import predict
from setsc.fit.runtime import Runtime
from setsc.fit.specs import LARGER_EMBEDDER
from setsc.heads.ridge import unit
from setsc.messages import SetscError, excerpt
from setsc.models import hub
from setsc.profile import Profile, Recipe
from setsc.report.difference import LEVEL
from setsc.report.keywords import WordCounts, keywords, without_links, words_in
from setsc.scoring.spec import EmbedderSpec

THEMES = 30
_SPOTS = 6
_SIZES_TRIED = 50
_FEWEST_DOCUMENTS = 10
_MOST_DOCUMENTS = 3000  # of each file
# These two keep a run under a minute on two cores. A text's start is enough to tell its topic.
CHARACTERS_EACH = 400
_CHARACTERS_IN_ALL = 800_000
_CHARACTERS_KEPT = 5000  # before any cleaning
_EXAMPLES = 3
_LONGEST_NAME = 12
_SMALLEST_CLUSTER = 8  # texts, on average
_SMALLEST_SPOT = 5
_CORE = 30  # A spot is sought among this many neighbours, and may then grow.
_STEP = 10
NEIGHBOURS = 5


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
    grew: bool | None = None  # by more than chance, allowing for the search


def sample_of(corpus: Corpus, seed: int) -> list[Example]:
    """In random order, so that any start of it is a sample too."""
    texts = (Example(each.id, each.text[:_CHARACTERS_KEPT]) for each in corpus if each.text.strip())
    drawn = seeded_sample(texts, _MOST_DOCUMENTS, seed)
    if len(drawn) < _FEWEST_DOCUMENTS:
        raise SetscError(
            f"Themes need at least {_FEWEST_DOCUMENTS} documents with text, and {corpus.name} has "
            f"{len(drawn)}. Check --text-column, or give a larger file."
        )
    return shuffled(drawn, seed)


def discover(
    runtime: Runtime,
    documents: Sequence[Example],
    profile: Profile | None = None,
    earlier: Sequence[Example] = (),
) -> tuple[list[Theme], int]:
    """With the sample's size. First comes what has grown, else what is missed, else the largest."""
    settings = runtime.settings
    clean = settings.clean is not False
    room = _CHARACTERS_IN_ALL // (2 if earlier else 1)
    texts = _starts(documents, room, clean)
    old_texts = _starts(earlier, room, clean)
    embedder = _embedder(runtime, profile, texts)
    with runtime.progress.task("Reading", len(texts) + len(old_texts)):
        is_missed = _missed(runtime, profile, embedder, texts) if profile else None
        every = runtime.runner.vectors(embedder, [*texts, *old_texts], counted=True)
    is_new = np.arange(len(every)) < len(texts)
    # Copies of a text count once in the clustering, and then join it in its theme.
    plain = (" ".join(text.casefold().split()) for text in (*texts, *old_texts))
    originals = first_of_each(zip(plain, is_new.tolist(), strict=True))
    distinct = np.unique(originals)
    points = unit(every - every[distinct].mean(axis=0))
    is_missed_once = None if is_missed is None else is_missed[distinct[is_new[distinct]]]
    copies = len(points) / len(distinct)
    found = _groups(points[distinct], is_new[distinct], is_missed_once, copies, settings.seed)
    groups = [_with_copies(distinct[group], originals) for group in found]
    members = [group[is_new[group]] for group in groups]
    themes = []
    for group, rows, words in zip(groups, members, _names(texts, members), strict=True):
        examples = _typical(documents, points, rows)
        theme = Theme(words, len(rows) / len(texts), examples, rows.tolist())
        if is_missed is not None:
            theme = replace(theme, missed=float(is_missed[rows].mean()))
        if earlier:
            earlier_share = (len(group) - len(rows)) / len(old_texts)
            theme = replace(theme, earlier_share=earlier_share, grew=_has_grown(group, is_new))
        themes.append(theme)
    if not earlier and not profile:
        themes.sort(key=lambda theme: -theme.share)
    return themes, len(texts)


def _with_copies(group: np.ndarray, originals: np.ndarray) -> np.ndarray:
    copies = np.setdiff1d(np.flatnonzero(np.isin(originals, group)), group)
    return np.r_[group, copies]


def _names(texts: Sequence[str], members: Sequence[np.ndarray]) -> list[list[str]]:
    """Each theme's keywords. One that has none goes by the start of its commonest text."""
    words = [WordCounts.of(map(words_in, {texts[row] for row in rows})) for rows in members]
    found = []
    for theme, rows in enumerate(members):
        ((commonest, _),) = Counter(texts[row] for row in rows).most_common(1)
        own = keywords(words[theme], words[:theme] + words[theme + 1 :])
        found.append(own or [excerpt(without_links(commonest), _LONGEST_NAME) or "no words"])
    return found


def _groups(
    points: np.ndarray, is_new: np.ndarray, is_missed: np.ndarray | None, copies: float, seed: int
) -> list[np.ndarray]:
    """First the spots that are new or missed, and then clusters of all the rest."""
    has_earlier = not is_new.all()
    groups = []
    if has_earlier and min(is_new.sum(), (~is_new).sum()) > NEIGHBOURS:
        likeness = likeness_of(points)
        groups = hot_spots(likeness, novelty(likeness, is_new), _SPOTS)
        groups.sort(key=lambda group: not _has_grown(group, is_new))
    elif is_missed is not None and not has_earlier and len(points) > 1:
        surprise = is_missed - min(is_missed.mean(), 0.5)
        spots = hot_spots(likeness_of(points), surprise, _SPOTS)
        groups = [spot[is_missed[spot]] for spot in spots]
    rest = np.setdiff1d(np.arange(len(points)), [row for group in groups for row in group])
    numbers = k_means(points[rest], THEMES - len(groups), seed, copies)
    others = [rest[numbers == number] for number in np.unique(numbers)]

    def merit(group: np.ndarray) -> tuple[float, int]:
        if has_earlier:
            return is_new[group].mean(), len(group)
        return (0 if is_missed is None else is_missed[group].mean()), len(group)

    return groups + sorted((g for g in others if is_new[g].any()), key=merit, reverse=True)


def _has_grown(group: np.ndarray, is_new: np.ndarray) -> bool:
    """Any text could have been a spot's centre, with any size, so the test allows for them all."""
    around = is_new[group[1:]]
    chance = scipy.special.bdtrc(around.sum() - 1, len(around), is_new.mean())
    return bool(chance < LEVEL / (is_new.sum() * _SIZES_TRIED))


def _typical(documents: Sequence[Example], points: np.ndarray, rows: np.ndarray) -> list[Example]:
    """Those nearest to the theme's centre, each text once."""
    centre = points[rows].mean(axis=0)
    by_text: dict[str, Example] = {}
    for row in rows[np.argsort(-points[rows] @ centre)].tolist():
        text = excerpt(documents[row].text, CHARACTERS_EACH)
        by_text.setdefault(text, Example(documents[row].id, text))
    return list(by_text.values())[:_EXAMPLES]


def _starts(documents: Sequence[Example], room: int, clean: bool) -> list[str]:
    texts = (readable(each.text, clean) for each in documents)
    starts = [text.strip()[:CHARACTERS_EACH] or "." for text in texts]
    return starts[: 1 + np.searchsorted(np.cumsum(list(map(len, starts))), room)]


def _embedder(runtime: Runtime, profile: Profile | None, texts: Sequence[str]) -> EmbedderSpec:
    settings = runtime.settings
    if settings.model:
        return runtime.helpers.embedder_named(settings.model[0])
    own = profile.recipe.scorers[0] if profile else None
    if isinstance(own, EmbedderSpec) and own.model != hub.full_name(LARGER_EMBEDDER):
        return own
    specs = profile.recipe.specs if profile else ()
    return runtime.helpers.small_embedder(specs, texts)


def _missed(
    runtime: Runtime, profile: Profile, embedder: EmbedderSpec, texts: Sequence[str]
) -> np.ndarray:
    """The texts that are least likely to have a label.

    A large model would take hours, so the embedder's own reading of the labels stands in for it.
    """
    is_quick = all(spec.revision == embedder.revision for spec in profile.recipe.specs)
    judge = Profile.of(Recipe(profile.labels, (embedder,)))
    if is_quick:
        judge = replace(profile, recipe=replace(profile.recipe, clean=False))
    outcome = predict(runtime.runner, judge, texts)
    # Every text has a label of a one_of group, which says nothing of what is covered.
    free = [place for place, label in enumerate(profile.labels) if not label.one_of]
    likeliest = outcome.probabilities[:, free or slice(None)].max(axis=1)
    if is_quick and profile.record.calibrated and free:
        return likeliest < 0.5
    return likeliest <= np.quantile(likeliest, 1 / 3)


def novelty(likeness: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """How much nearer each new text is to other new ones than to old ones, in deviations."""

    def nearness(among: np.ndarray) -> np.ndarray:
        return np.partition(likeness[:, among], -NEIGHBOURS)[:, -NEIGHBOURS:].mean(axis=1)

    lead = nearness(is_new) - nearness(~is_new)
    return is_new * (lead - lead.mean()) / max(lead.std(), 1e-6)


def likeness_of(points: np.ndarray) -> np.ndarray:
    """Each text's cosine with each other one. Its own is put lowest."""
    likeness = points @ points.T
    np.fill_diagonal(likeness, -2)
    return likeness


def hot_spots(likeness: np.ndarray, surprise: np.ndarray, most: int) -> list[np.ndarray]:
    """Neighbourhoods of surprising texts, the strongest first, each with its centre first.

    k-means would lose a small topic inside a large one. The strength is the neighbours' total
    surprise over the root of their number.
    """
    centres = np.flatnonzero(surprise > 0)
    nearest = np.argsort(-likeness[centres], axis=1)[:, :-1]
    near = nearest[:, : 2 * _CORE]
    is_free = np.ones(len(likeness), bool)
    spots: list[np.ndarray] = []
    while len(spots) < most and is_free[centres].any():
        sizes = is_free[near].cumsum(axis=1)
        totals = (surprise[near] * is_free[near]).cumsum(axis=1)
        is_allowed = (sizes >= _SMALLEST_SPOT) & (sizes <= _CORE) & is_free[centres, None]
        strengths = np.where(is_allowed, totals / np.sqrt(sizes.clip(1)), 0)
        best = np.unravel_index(strengths.argmax(), strengths.shape)
        if strengths[best] <= 0:
            break
        others = nearest[best[0]][is_free[nearest[best[0]]]]
        size = sizes[best]
        # A large topic goes on beyond the core, for as long as it stays half as surprising.
        least = totals[best] / sizes[best] / 2
        while size < len(others) and surprise[others[size:][:_STEP]].mean() > least:
            size += _STEP
        spots.append(np.r_[centres[best[0]], others[:size]])
        is_free[spots[-1]] = False
    return spots


def k_means(points: np.ndarray, most: int, seed: int, copies: float = 1) -> np.ndarray:
    """Where each point has several `copies`, a cluster may have fewer points."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(most, int(len(points) * min(copies, 2)) // _SMALLEST_CLUSTER)
    if count < 2:
        return np.zeros(len(points), int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of equal texts
        return KMeans(count, n_init=4, random_state=seed).fit_predict(points)
