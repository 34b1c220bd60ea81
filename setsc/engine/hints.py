"""What a look at the labels and a few documents suggests, each as a finding and a remedy."""

import logging
from collections.abc import Iterator, Sequence

from setsc.engine.language import foreign_share, spread_sample
from setsc.errors import SetscError
from setsc.files.read.cleaning import needs_cleaning
from setsc.labels import CATCH_ALL
from setsc.models.hub import is_english_only
from setsc.profile.recipe import Recipe

log = logging.getLogger(__name__)

_SHARE_OF_MARKUP = 0.05
_SHARE_FOREIGN = 0.05
_LONG_CHARACTERS = 400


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
    yield from about_language([spec.model for spec in recipe.specs], texts)


def about_language(models: Sequence[str], texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    english = list(filter(is_english_only, models))
    if english and (share := foreign_share(texts)) >= _SHARE_FOREIGN:
        yield (
            f"About {share:.0%} of the documents are not in English, the only language of "
            f"{english[0]}.",
            "Use --model mdeberta, or the faster --model multilingual-minilm.",
        )


def read_once_hint(recipe: Recipe, texts: Sequence[str]) -> str | None:
    """What to say if this job turns out to be slow."""
    repeats = [spec for spec in recipe.scorers if not spec.shares_document and not spec.joint]
    is_long = sum(map(len, texts)) > _LONG_CHARACTERS * len(texts)
    if not (is_long and len(recipe.labels) > 2 and repeats):
        return None
    try:
        able = all(spec.can_read_once() for spec in repeats)
    except SetscError:  # The weights are gone, and the scores must come from the cache.
        return None
    where = " when you calibrate" if recipe.method != "uncalibrated" else ""
    hint = f"Hint: on documents this long, --read-once{where} is several times faster."
    return hint if able else None
