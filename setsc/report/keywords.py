"""The words that set some texts apart from others, in any language."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import regex
import scipy

from setsc.report.difference import LEVEL

_MOST = 6
_TIMES_AS_COMMON = 2
_WIDESPREAD = 0.1  # of the texts of most other sets

# Links, mail addresses, handles and tags, and words such as "didn't", whose first half is none.
_NOT_WORDS = regex.compile(
    r"\b(?:[a-z]{3,5}://|www\.)[!-~]+|[\w.+-]{0,64}@[\w.-]+|(?<!\w)/?[ur]/\w+|</?[a-z][^<>]*>"
    r"|\b[a-z0-9.-]{1,80}\.(?:(?:com|org|net)\b|[a-z]{2,4}/)[!-~]*|&#?\w+;|&\w*$"
    r"|\b[a-z]{1,8}n['’]t\b"
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = regex.compile(
    rf"(?V1)(?P<unspaced>[[{_UNSPACED}]&&[\p{{L}}\p{{M}}]]+)|[\p{{Katakana}}ー]+"
    rf"|[[\p{{L}}\p{{M}}\u200c\u200d]--[{_UNSPACED}\p{{Katakana}}]]+"
)
_TWO_SIGNS = regex.compile(r"(?=(\X\X))\X")
_LONGEST = 30


@dataclass(frozen=True)
class WordCounts:
    """How many of some texts hold each word."""

    counts: Counter[str]
    texts: int

    @classmethod
    def of(cls, texts: Iterable[frozenset[str]]) -> "WordCounts":
        every = list(texts)
        return cls(Counter(word for words in every for word in words), len(every))


def without_links(text: str) -> str:
    """In lower case. Exports often escape a text twice."""
    return " ".join(_NOT_WORDS.sub(" ", html.unescape(html.unescape(text)).lower()).split())


def words_in(text: str) -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    found = set()
    for run in _RUN.finditer(without_links(text)):
        if run["unspaced"]:  # Nothing shows where a word ends, and most have two signs.
            found.update(_TWO_SIGNS.findall(run[0]))
        elif (2 if run[0].isascii() else 1) < len(run[0]) <= _LONGEST:
            found.add(run[0])
    return frozenset(found - ENGLISH_STOP_WORDS)


def keywords(
    inside: WordCounts, others: Sequence[WordCounts], only_sure: bool = False
) -> list[str]:
    """The most telling first. If `only_sure`, chance gives any at all to 5% of sets at most."""
    words = sorted(inside.counts)
    others = [each for each in others if each.texts]
    ours = np.array([inside.counts[word] for word in words], int)
    if not others or not words:
        return [] if only_sure else [words[n] for n in np.argsort(-ours, kind="stable")[:_MOST]]
    each = np.array([[other.counts[word] for word in words] for other in others])
    sizes = np.array([other.texts for other in others])
    theirs = each.sum(axis=0)
    is_telling = ours / inside.texts >= _TIMES_AS_COMMON * theirs / sizes.sum()
    if len(others) > 1:  # Such words are the grammar of the language, or of the export.
        is_telling &= np.quantile(each / sizes[:, None], 0.5, axis=0, method="higher") < _WIDESPREAD
    in_all = inside.texts + sizes.sum()
    chances = scipy.stats.hypergeom.sf(ours - 1, in_all, ours + theirs, inside.texts)
    if only_sure:
        is_telling &= chances < LEVEL / (ours + theirs > 2).sum().clip(1)
    return [words[n] for n in np.argsort(chances, kind="stable") if is_telling[n]][:_MOST]


@lru_cache(maxsize=1024)
def whole_word(word: str) -> "regex.Pattern[str]":
    """In a script without spaces, nothing shows where one ends. The page's script does the same."""
    edge = "(?!)" if regex.match(f"[{_UNSPACED}]", word) else rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
    return regex.compile(rf"(?V1i)(?<!{edge}){regex.escape(word)}(?!{edge})")
