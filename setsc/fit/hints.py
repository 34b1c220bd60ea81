"""What a look at the labels and the documents shows: their language, and what may go wrong."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from setsc.data.labels import CATCH_ALL
from setsc.data.read.cleaning import cleaned, in_plain_letters, needs_cleaning
from setsc.messages import log
from setsc.models.hub import is_english_only
from setsc.models.tokenizer import Tokenizer
from setsc.profile import Recipe

_SHARE_OF_MARKUP = 0.05
_SHARE_FOREIGN = 0.05
_SAMPLE = 200
_GOOD_PART = 0.1
_SURELY_NOT_ENGLISH = 0.001
_LIKELY = 0.9
_FEW = 0.05  # Under this share, a more exact figure would change nothing.
_ENGLISH = re.compile(r"\b(the|and|it|my|you|not|with|this|that|have|are|when|please)\b", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")


def advise(recipe: Recipe, texts: Sequence[str]) -> None:
    for found, remedy in hints(recipe, texts):
        log.warning(f"{found} {remedy}")


def hints(recipe: Recipe, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for label in recipe.labels:
        if CATCH_ALL.fullmatch(label.name) and recipe.method != "few-shot":
            yield (
                f"No model can score the label {label.name!r}.",
                "Take it out of any group or family, and it goes to documents that get no other.",
            )
    texts = spread_sample(texts)
    if not recipe.clean and sum(map(needs_cleaning, texts)) > _SHARE_OF_MARKUP * len(texts):
        is_fitted = recipe.method != "uncalibrated"
        remedy = "Calibrate again with --clean" if is_fitted else "Leave out --no-clean"
        yield "Some documents hold HTML or quoted replies.", f"{remedy} to remove them."
    english = [spec.model for spec in recipe.specs if is_english_only(spec.model)]
    if english and (share := foreign_share(texts)) >= _SHARE_FOREIGN:
        yield (
            f"About {share:.0%} of the documents are not in English, the only language of "
            f"{english[0]}.",
            "Use --model mdeberta, or the faster --model multilingual-minilm.",
        )


def spread_sample(texts: Sequence[str]) -> list[str]:
    return [text for text in texts[:: max(len(texts) // _SAMPLE, 1)] if text.strip()]


def are_foreign(texts: Sequence[str]) -> bool:
    return foreign_share(texts) >= _GOOD_PART


def foreign_share(texts: Sequence[str]) -> float:
    """The share that is surely in another language than English."""
    starts = [in_plain_letters(cleaned(text[:5000])[:500]) for text in spread_sample(texts)]
    # Most corpora are settled by their common words, which spares loading the identifier.
    unsure = [text for text in starts if not _ENGLISH.search(text) and _tells_its_language(text)]
    if len(unsure) < max(_FEW * len(starts), 1):
        return 0.0
    return sum(map(_is_surely_foreign, unsure)) / len(starts)


def are_foreign_labels(phrases: Sequence[str], english: Tokenizer) -> bool:
    """A few words mislead the identifier, so most must also be new to an English vocabulary."""
    words = [word.lower() for phrase in phrases[:_SAMPLE] for word in _WORD.findall(phrase)]
    strange = [word for word in words if len(english.encode(word)) > 1]
    if not 2 * len(strange) >= len(words) > 0:
        return False
    language, chance = _identifier().classify(" ".join(words))
    return (language != "en" and chance > _LIKELY) or _is_surely_foreign(" ".join(words))


def _is_surely_foreign(text: str) -> bool:
    return bool(dict(_identifier().rank(text.lower()))["en"] < _SURELY_NOT_ENGLISH)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _tells_its_language(text: str) -> bool:
    return len(text.split()) >= 4 or any(sign.isalpha() and not sign.isascii() for sign in text)
