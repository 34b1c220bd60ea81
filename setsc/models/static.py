"""A model with no attention: from texts to word pieces, and from those to log-odds by a table."""

import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Any

import numpy as np
import tokenizers

from setsc.messages import encodable

_PIECES_SHOWN = 120
_WORDS_KEPT = 300_000
_CHARACTERS_KEPT = 5_000_000
NOTHING_TO_READ = -20.0  # the log-odds of a text with no known pieces
_MOST_BYTES = 100_000_000  # of the tokenizer
_OPSET = 17
_FILE_VERSION = 8  # the oldest that has this opset, so that older runtimes open it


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
        self._known = _Words()

    @property
    def size(self) -> int:
        return self._tokenizer.get_vocab_size()

    @cached_property
    def unknown(self) -> int:
        """The id that stands for whatever the vocabulary lacks, or -1."""
        model = json.loads(self._tokenizer.to_str())["model"]
        found = model.get("unk_id", self._tokenizer.token_to_id(model.get("unk_token") or ""))
        return -1 if found is None else int(found)

    def split(self, texts: Sequence[str]) -> Pieces:
        ids, lengths = self._by_words(texts) if self._stops_at_spaces else self._encoded(texts)
        starts = lengths.cumsum() - lengths
        return Pieces(ids, starts, np.minimum(lengths, self.most), lengths > self.most)

    def spelled(self, text: str) -> str:
        """Its first pieces, for a person to read."""
        return " ".join(self._tokenizer.encode(encodable(text)).tokens[:_PIECES_SHOWN])

    @property
    def _stops_at_spaces(self) -> bool:
        """BERT's rules never look across a space, so a word always has the same pieces."""
        tokenizer = self._tokenizer
        return (
            isinstance(tokenizer.normalizer, tokenizers.normalizers.BertNormalizer)
            and isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
            and not tokenizer.get_added_tokens_decoder()
        )

    def _by_words(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Most words have been met before, and a lookup is far quicker than the tokenizer."""
        if not texts:
            return self._encoded(texts)
        # If this is interrupted, words may have a number and no pieces, so none are kept meanwhile.
        known, self._known = self._known, _Words()
        words = " ".join(texts).split(" ")
        numbers = np.fromiter(map(known.numbers.__getitem__, words), np.intp, len(words))
        fresh = list(islice(reversed(known.numbers), len(known.numbers) - len(known.lengths)))[::-1]
        known.add(fresh, *self._encoded(fresh))
        if len(known.numbers) <= _WORDS_KEPT and known.characters <= _CHARACTERS_KEPT:
            self._known = known

        lengths = known.lengths[numbers]
        ends = lengths.cumsum()
        places = np.repeat(known.ends[numbers] - ends, lengths) + np.arange(ends[-1])
        last_words = np.cumsum([text.count(" ") + 1 for text in texts]) - 1
        return known.ids[places], np.diff(ends[last_words], prepend=0)

    def _encoded(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All their ids, and how many each has. It uses every core."""
        encodings = self._tokenizer.encode_batch_fast(list(map(encodable, texts)))
        ids = [encoding.ids for encoding in encodings]
        return np.fromiter(chain.from_iterable(ids), np.intc), np.array(list(map(len, ids)), int)


class _Words:
    """Those met so far. Each gets the next number when it is first looked up."""

    def __init__(self) -> None:
        self.numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self.characters = 0
        self.ids = np.zeros(0, np.intc)  # of their pieces, laid end to end
        self.lengths = np.zeros(0, int)
        self.ends = np.zeros(0, int)

    def add(self, words: Sequence[str], ids: np.ndarray, lengths: np.ndarray) -> None:
        self.characters += sum(map(len, words))
        self.ends = np.r_[self.ends, len(self.ids) + lengths.cumsum()]
        self.ids = np.r_[self.ids, ids]
        self.lengths = np.r_[self.lengths, lengths]


@dataclass(frozen=True, eq=False)
class StaticTable:
    """A text is the weighted mean and the maximum of its pieces' features.

    The maximum is what keeps a single telling word.
    """

    tokenizer: np.ndarray  # the bytes of a tokenizer.json, compressed
    features: np.ndarray  # [pieces, size], from 0 to 255
    weights: np.ndarray  # [pieces], for the mean
    of_mean: np.ndarray  # [size, labels]
    of_maximum: np.ndarray
    biases: np.ndarray

    @cached_property
    def definition(self) -> str:
        return zlib.decompressobj().decompress(self.tokenizer.tobytes(), _MOST_BYTES).decode()

    @cached_property
    def splitter(self) -> Splitter:
        try:
            return Splitter(self.definition)
        except Exception:  # The tokenizers library raises the base class.
            raise ValueError("its tokenizer is damaged") from None

    def log_odds(self, pieces: Pieces) -> np.ndarray:
        """It goes through all the texts side by side, one position at a time."""
        longest_first = np.argsort(-pieces.lengths, kind="stable")
        starts = pieces.starts[longest_first]
        reaching = len(starts) - np.bincount(pieces.lengths).cumsum()[:-1]
        terms = self._terms(pieces.ids)
        maxima = np.zeros((len(starts), self.features.shape[1]), np.uint8)
        sums = np.zeros((len(starts), terms.shape[1]))
        for position, texts in enumerate(reaching.tolist()):
            ids = pieces.ids[starts[:texts] + position]
            np.maximum(maxima[:texts], self.features.take(ids, axis=0), out=maxima[:texts])
            sums[:texts] += terms.take(ids, axis=0)
        found = np.empty((len(starts), len(self.biases)), np.float32)
        means = sums[:, 1:] / np.maximum(sums[:, :1], 1e-30)
        found[longest_first] = means + maxima.astype(float) @ self.of_maximum + self.biases
        found[longest_first[sums[:, 0] == 0]] = NOTHING_TO_READ
        return found

    def _terms(self, ids: np.ndarray) -> np.ndarray:
        """For each piece, its weight and then what it adds to each label's weighted sum.

        They are worked out when a piece is first met, so that one sentence costs little.
        """
        terms, is_known = self._terms_so_far
        new = np.unique(ids[~is_known[ids]])
        weights = self.weights[new, None]
        by_label = self.features[new].astype(float) @ self.of_mean
        terms[new] = np.hstack([weights, weights * by_label])
        is_known[new] = True
        return terms

    @cached_property
    def _terms_so_far(self) -> tuple[np.ndarray, np.ndarray]:
        pieces = len(self.weights)
        return np.zeros((pieces, 1 + len(self.biases))), np.zeros(pieces, bool)


def as_onnx(table: StaticTable) -> bytes:
    """A model that gives the probabilities which `log_odds` implies."""
    from onnx import TensorProto, helper, numpy_helper

    constants = {
        "features": table.features,
        "weights": table.weights[:, None],
        "of_mean": table.of_mean,
        "of_maximum": table.of_maximum,
        "biases": table.biases,
        "one_more": np.array([0, 0, 0, 1], np.int64),
        "positions": np.array([1], np.int64),
        "last": np.array([2], np.int64),
        "tiny": np.array(1e-30, np.float32),
        "nothing": np.array(NOTHING_TO_READ, np.float32),
    }
    nodes = []

    def step(name: str, operation: str, *inputs: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(operation, inputs, [name], **attributes))

    # One more position, which is masked, gives even an empty text a maximum.
    step("ids", "Pad", "input_ids", "one_more")
    step("padded_mask", "Pad", "attention_mask", "one_more")
    step("float_mask", "Cast", "padded_mask", to=TensorProto.FLOAT)
    step("mask", "Unsqueeze", "float_mask", "last")
    step("bytes", "Gather", "features", "ids")
    step("rows", "Cast", "bytes", to=TensorProto.FLOAT)

    step("own_weights", "Gather", "weights", "ids")
    step("masked_weights", "Mul", "own_weights", "mask")
    step("weighted_rows", "Mul", "rows", "masked_weights")
    step("sums", "ReduceSum", "weighted_rows", "positions", keepdims=0)
    step("total", "ReduceSum", "masked_weights", "positions", keepdims=0)
    step("divisor", "Max", "total", "tiny")
    step("means", "Div", "sums", "divisor")
    step("masked_rows", "Mul", "rows", "mask")
    step("maxima", "ReduceMax", "masked_rows", axes=[1], keepdims=0)

    step("by_mean", "MatMul", "means", "of_mean")
    step("by_maximum", "MatMul", "maxima", "of_maximum")
    step("log_odds", "Sum", "by_mean", "by_maximum", "biases")
    step("has_pieces", "Greater", "total", "tiny")
    step("final", "Where", "has_pieces", "log_odds", "nothing")
    step("probabilities", "Sigmoid", "final")

    names = "input_ids", "attention_mask"
    describe = helper.make_tensor_value_info
    inputs = [describe(name, TensorProto.INT64, ["batch", "length"]) for name in names]
    shape = ["batch", len(table.biases)]
    output = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, shape)
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "static_student", inputs, [output], stored),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_FILE_VERSION,
        producer_name="setsc",
    )
    return model.SerializeToString()
