"""Texts to the ids of their word pieces, as arrays."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import tokenizers

_PIECES_SHOWN = 120
_WORDS_KEPT = 300_000
_CHARACTERS_KEPT = 5_000_000


@dataclass(frozen=True)
class Pieces:
    """Those of some texts, laid end to end. A text that was cut has more than its length."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    cut: np.ndarray

    def by_text(self) -> list[np.ndarray]:
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [self.ids[start : start + length] for start, length in spans]


class Splitter:
    def __init__(self, definition: str) -> None:
        """`definition` is the text of a tokenizer.json, which says how many pieces are read."""
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self.most = int((self._tokenizer.truncation or {})["max_length"])
        self._tokenizer.no_truncation()
        self._known: dict[str, bytes] = {}
        self._characters = 0

    @property
    def size(self) -> int:
        return self._tokenizer.get_vocab_size()

    def split(self, texts: Sequence[str]) -> Pieces:
        rows = self._by_words(texts) if self._stops_at_spaces else self._encoded(texts)
        ids = np.frombuffer(b"".join(rows), np.intc)
        lengths = np.fromiter(map(len, rows), int, len(rows)) // ids.itemsize
        starts = lengths.cumsum() - lengths
        return Pieces(ids, starts, np.minimum(lengths, self.most), lengths > self.most)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return self._tokenizer.encode(_valid(text)).offsets

    def spelled(self, text: str) -> str:
        """Its first pieces, for a person to read."""
        return " ".join(self._tokenizer.encode(_valid(text)).tokens[:_PIECES_SHOWN])

    @property
    def _stops_at_spaces(self) -> bool:
        """BERT's rules never look across a space, so a word always has the same pieces."""
        tokenizer = self._tokenizer
        return (
            isinstance(tokenizer.normalizer, tokenizers.normalizers.BertNormalizer)
            and isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
            and not tokenizer.get_added_tokens_decoder()
        )

    def _by_words(self, texts: Sequence[str]) -> list[bytes]:
        """Most words have been met before, and a lookup is far quicker than the tokenizer."""
        if len(self._known) > _WORDS_KEPT or self._characters > _CHARACTERS_KEPT:
            self._known = {}
            self._characters = 0
        known = self._known
        words = [text.split(" ") for text in texts]
        fresh = list(set(chain.from_iterable(words)).difference(known))
        known.update(zip(fresh, self._encoded(fresh), strict=True))
        self._characters += sum(map(len, fresh))
        return [b"".join(map(known.__getitem__, own)) for own in words]

    def _encoded(self, texts: Sequence[str]) -> list[bytes]:
        """On every core."""
        encodings = self._tokenizer.encode_batch_fast(list(map(_valid, texts)))
        return [array("i", encoding.ids).tobytes() for encoding in encodings]


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
