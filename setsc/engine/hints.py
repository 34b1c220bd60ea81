"""What a look at the labels and a few documents suggests, each as a finding and a remedy."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from setsc.errors import SetscError
from setsc.files.read.cleaning import needs_cleaning
from setsc.models.hub import is_english_only
from setsc.profile.recipe import Recipe

log = logging.getLogger(__name__)

_SAMPLE = 200
_SHARE_OF_MARKUP = 0.05
_SHARE_FOREIGN = 0.05
_SURELY_NOT_ENGLISH = 0.001
_LONG_CHARACTERS = 400
_CATCH_ALL = re.compile(r"others?|none( of the above)?|misc(ellaneous)?\.?|n/a|no label", re.I)
_ENGLISH = re.compile(r"\b(the|and|it|my|you|not|with|this|that|have|are|when|please)\b", re.I)


def advise(recipe: Recipe, texts: Sequence[str]) -> None:
    for found, remedy in hints(recipe, texts):
        log.warning("%s %s", found, remedy)


def hints(recipe: Recipe, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for label in recipe.labels:
        if _CATCH_ALL.fullmatch(label.name):
            yield (
                f"No model can score the label {label.name!r}.",
                f"With --otherwise {label.name!r}, it goes to documents that get no other.",
            )
    texts = [text for text in texts[:: max(len(texts) // _SAMPLE, 1)] if text.strip()]
    if not recipe.clean and sum(map(needs_cleaning, texts)) > _SHARE_OF_MARKUP * len(texts):
        where = " when you calibrate" if recipe.method != "uncalibrated" else ""
        yield (
            "Some documents hold HTML or quoted replies.",
            f"Add --clean{where} to leave them out.",
        )
    yield from about_language([spec.model for spec in recipe.specs], texts)


def about_language(models: Sequence[str], texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    english = list(filter(is_english_only, models))
    if english and (share := _foreign_share(texts)) >= _SHARE_FOREIGN:
        yield (
            f"About {share:.0%} of the documents are not in English, the only language of "
            f"{english[0]}.",
            "Use --model mdeberta, or the faster --model multilingual-minilm.",
        )


def _foreign_share(texts: Sequence[str]) -> float:
    """The share that is surely in another language than English."""
    starts = [text[:500] for text in texts]
    # Most corpora are settled by their common words, which spares loading the identifier.
    unsure = [text for text in starts if not _ENGLISH.search(text) and _tells_its_language(text)]
    if len(unsure) < max(_SHARE_FOREIGN * len(texts), 1):
        return 0.0
    chances = (dict(_identifier().rank(text.lower()))["en"] for text in unsure)
    return sum(chance < _SURELY_NOT_ENGLISH for chance in chances) / len(texts)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _tells_its_language(text: str) -> bool:
    return len(text.split()) >= 4 or any(sign.isalpha() and not sign.isascii() for sign in text)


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
