"""Whether texts or labels need a model that has more languages than English."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from setsc.data.read.cleaning import cleaned, in_plain_letters
from setsc.models.tokenizer import Tokenizer

_SAMPLE = 200
_GOOD_PART = 0.1
_SURELY_NOT_ENGLISH = 0.001
_LIKELY = 0.9
_FEW = 0.05  # Under this share, a more exact figure would change nothing.
_ENGLISH = re.compile(r"\b(the|and|it|my|you|not|with|this|that|have|are|when|please)\b", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")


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
