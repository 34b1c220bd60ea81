"""What a look at the labels, the documents or dev suggests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.labels import CATCH_ALL
from setsc.data.predictions import Decisions
from setsc.data.read.cleaning import needs_cleaning
from setsc.fit.specs import foreign_share, spread_sample
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.heads.thresholds import FEW_POSITIVES
from setsc.messages import log, some
from setsc.models.hub import is_english_only
from setsc.profile import Profile, Recipe

_SHARE_OF_MARKUP = 0.05
_SHARE_FOREIGN = 0.05


def advise(recipe: Recipe, texts: Sequence[str]) -> None:
    for found, remedy in hints(recipe, texts):
        log.warning("%s %s", found, remedy)


def hints(recipe: Recipe, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for label in recipe.labels:
        if CATCH_ALL.fullmatch(label.name) and recipe.method != "few-shot":
            yield (
                f"No model can score the label {label.name!r}.",
                "Take it out of any group or family, and it goes to documents that get no other.",
            )
    texts = spread_sample(texts)
    if not recipe.clean and sum(map(needs_cleaning, texts)) > _SHARE_OF_MARKUP * len(texts):
        remedy = (
            "Calibrate again with --clean"
            if recipe.method != "uncalibrated"
            else "Leave out --no-clean"
        )
        yield "Some documents hold HTML or quoted replies.", f"{remedy} to remove them."
    english = [spec.model for spec in recipe.specs if is_english_only(spec.model)]
    if english and (share := foreign_share(texts)) >= _SHARE_FOREIGN:
        yield (
            f"About {share:.0%} of the documents are not in English, the only language of "
            f"{english[0]}.",
            "Use --model mdeberta, or the faster --model multilingual-minilm.",
        )


def warn_of_thin_evidence(profile: Profile, dev: Dataset) -> None:
    names = profile.names
    positives = dev.truth[~dev.sought].sum(axis=0)
    support = {names[column]: positives[column] for column in dev.labels_known.nonzero()[0]}
    if not dev.random[dev.typical].all():
        log.warning("Dev has too few random rows, so its figures need not hold for the corpus.")
    if absent := [name for name, count in support.items() if not count]:
        log.info(
            "Hint: no dev row has %s. For any that came after dev was labelled, add --new-label.",
            some(absent),
        )
    if rare := [f"{name} ({count})" for name, count in support.items() if count < FEW_POSITIVES]:
        log.warning("Too few positives in dev to trust the figures for: %s.", some(rare))
    if unsupported := profile.head.unsupported:
        log.warning(
            "The dev data cannot support the precision or recall target for: %s. Lower the "
            "target, or label more examples.",
            some([f"{names[label]} ({why})" for label, why in unsupported.items()]),
        )


def warn_if_unlike(dev: Dataset, held_out: Decisions, on_corpus: np.ndarray) -> None:
    on_dev = residuals_of(
        replace(dev, weights=None).take(dev.random), held_out.probabilities[dev.random]
    )
    each = zip(dev.labels, on_dev, map(Probabilities.of, on_corpus.T), strict=True)
    if unlike := [label.name for label, ours, theirs in each if ours and ours.is_unlike(theirs)]:
        log.warning(
            "Dev is too unlike the corpus to be a random sample of it, in: %s. Shares and figures "
            "may be off. Label a random sample of any newer documents, and give rows that you "
            "sought out to --examples.",
            some(unlike, 8),
        )
