"""The models that transformers runs, for want of a faster pass of our own."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setsc.messages import SetscError, explained, first_line, is_out_of_memory, log
from setsc.models import packing
from setsc.models.checkpoint import ELSEWHERE, Checkpoint, nli_classes
from setsc.models.devices import Precision, is_apple_gpu
from setsc.models.encoder import pool, pooling_modes
from setsc.models.linear import quantize
from setsc.models.packing import Embeddings, Sequences, SlotLogits
from setsc.models.tokenizer import load_tokenizer

_MOST_CACHED_TOKENS = 16_384  # Each question needs a copy of its document's cache.
# From rows of tokens, and the cache that they continue, to each row's logits.
Ask = Callable[[list[np.ndarray], Any], Tensor]


class Pretrained:
    auto_class: str
    unused: tuple[str, ...] = ()  # tensors that the checkpoint may lack

    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        self.checkpoint = checkpoint
        self.device = device
        self.precision = precision
        options = {"dtype": getattr(torch, precision.dtype)}
        if is_apple_gpu(device.type):  # transformers gives views to MPS's fused attention.
            options["attn_implementation"] = "eager"
        if is_quantised := "quantization_config" in checkpoint.config:  # It cannot be moved.
            options["device_map"] = device
        model = _load(checkpoint, self.auto_class, self.unused, options)
        self.model = (model if is_quantised else model.to(device)).eval().requires_grad_(False)
        quantize(self.model.base_model, precision)

    def inputs(self, sequences: Sequences) -> dict[str, Tensor]:
        filler = self.checkpoint.config.get("pad_token_id") or 0
        return packing.pad(sequences, filler, self.device, self.checkpoint.context)


class MaskedLanguageModel(Pretrained):
    auto_class = "AutoModelForMaskedLM"

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        (slots,) = packing.send(self.device, sequences.slots)

        def keep_slots(module: Any, inputs: Any, output: Any) -> None:
            # Each family builds its head differently, but all apply it to these states.
            states = output.last_hidden_state
            output.last_hidden_state = states.take_along_dim(slots[..., None].long(), dim=1)

        with self.model.base_model.register_forward_hook(keep_slots):
            logits = self.model(**self.inputs(sequences)).logits
        return SlotLogits((logits if tokens is None else logits[..., list(tokens)]).float())


class EntailmentModel(Pretrained):
    auto_class = "AutoModelForSequenceClassification"

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        """Entailment and its opposite. A sequence's slot is where its hypothesis begins."""
        inputs = self.inputs(sequences)
        if self.checkpoint.config.get("type_vocab_size", 0) > 1:
            second = load_tokenizer(self.checkpoint).wrapping(pair=True).second_type
            (starts,) = packing.send(self.device, sequences.slots)
            positions = torch.arange(inputs["input_ids"].shape[1], device=self.device)
            inputs["token_type_ids"] = (positions >= starts) * second
        width = inputs["input_ids"].shape[1]
        questions = sequences.question_table(np.arange(len(sequences)) * width)
        output = self.model(**inputs, output_hidden_states=bool(questions.size))
        states = None
        if questions.size:
            layers = output.get("hidden_states") or output["encoder_hidden_states"]
            probed = layers[packing.probed_layer(len(layers) - 1)].flatten(0, 1)
            states = packing.mean_at(probed, *packing.send(self.device, questions))
        classes = list(nli_classes(self.checkpoint.config, self.checkpoint.name))
        return SlotLogits(output.logits[:, None, classes].float(), states)


class EmbeddingModel(Pretrained):
    auto_class = "AutoModel"
    unused = ("pooler.",)

    def embed(self, sequences: Sequences) -> Embeddings:
        if not self.precision.int8_throughout:
            return self._embed_padded(sequences)
        # A batch's shape changes the rounding, which 8 bits enlarge until the neighbours show.
        alone = np.split(sequences.ids, sequences.bounds[1:-1])
        parts = (vars(self._embed_padded(Sequences.of([ids.tolist()]))).values() for ids in alone)
        return Embeddings(*map(torch.cat, zip(*parts, strict=True)))

    def _embed_padded(self, sequences: Sequences) -> Embeddings:
        inputs = self.inputs(sequences)
        output = self.model(**inputs, output_hidden_states=True)
        last = output.last_hidden_state
        middle = output.hidden_states[packing.middle_layer(len(output.hidden_states) - 1)]
        vectors = pool(last.float(), inputs["attention_mask"], pooling_modes(self.checkpoint))
        is_real = np.arange(last.shape[1]) < sequences.lengths[:, None]
        (real,) = packing.send(self.device, np.flatnonzero(is_real))
        return Embeddings(vectors, middle.flatten(0, 1)[real], last.flatten(0, 1)[real])


def _load(
    checkpoint: Checkpoint, auto_class: str, unused: tuple[str, ...], options: dict[str, Any]
) -> Any:
    import transformers

    # Its progress bar and its report of unused tensors are noise here; missing ones are checked.
    notices = transformers.logging
    verbosity = notices.get_verbosity()
    had_bars = notices.is_progress_bar_enabled()
    notices.set_verbosity_error()
    notices.disable_progress_bar()
    remedy = f"Install what that names, or else fetch the model again. {ELSEWHERE}"
    try:
        with explained(f"Could not load {checkpoint.name}", remedy):
            options |= {"trust_remote_code": False, "output_loading_info": True}
            load = getattr(transformers, auto_class).from_pretrained
            model, report = load(checkpoint.folder, **options)
    finally:
        notices.set_verbosity(verbosity)
        if had_bars:
            notices.enable_progress_bar()
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise SetscError(f"{checkpoint.name} lacks the tensor {missing[0]}. Fetch it again.")
    return model


def check_quantiser(checkpoint: Checkpoint) -> None:
    """Before any download. transformers would pass over an unknown method, and load noise."""
    if not (settings := checkpoint.config.get("quantization_config")):
        return
    from transformers.quantizers import AutoHfQuantizer

    fault = f"{checkpoint.name} is quantised in a way that transformers cannot load here"
    with explained(fault, f"Install what that names. {ELSEWHERE}"):
        quantiser = AutoHfQuantizer.from_config(dict(settings), pre_quantized=True)
        quantiser.validate_environment(device_map=None)


class CausalModel(Pretrained):
    """Whether its cache can be continued, and its rows padded, is tried and never assumed."""

    may_pad = True

    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

        is_listed = checkpoint.config["model_type"] in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        is_text_only = is_listed and checkpoint.kind != "canvas"
        self.auto_class = "AutoModelForCausalLM" if is_text_only else "AutoModelForImageTextToText"
        super().__init__(checkpoint.base or checkpoint, device, precision)
        if checkpoint.base:
            self.model = _with_adapter(self.model, checkpoint)
        self.answers: list[int] = []
        self.shares = self.pads = False
        self._choose_way()
        if not self.shares:
            log.info(f"{checkpoint.name} has no cache to share, so each label reads the text.")

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        """At the last token of each."""
        return self.read_by(self.ask, sequences, tokens)

    def ask(self, rows: list[np.ndarray], cache: Any) -> Tensor:
        ends = torch.tensor([len(row) - 1 for row in rows], device=self.device)
        with self.head_only_at(ends):
            more = {"use_cache": False} if cache is None else {"cache": cache, "use_cache": True}
            return self.model(input_ids=self.padded(rows), **more).logits[:, 0].float()

    def cache_of(self, rows: list[np.ndarray]) -> Any:
        with self.head_only_at(torch.zeros(len(rows), dtype=torch.long, device=self.device)):
            return self.model(input_ids=self.padded(rows), use_cache=True).cache

    def padded(self, rows: list[np.ndarray]) -> Tensor:
        """No token sees those after it, so they need no mask."""
        longest = max(map(len, rows))
        ids = np.stack([np.pad(row, (0, longest - len(row)), "edge") for row in rows])
        return torch.from_numpy(ids).to(self.device, torch.long)

    @contextmanager
    def head_only_at(self, places: Tensor) -> Iterator[None]:
        """The model's own scaling and capping still follow the head."""

        def keep(head: Any, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0].take_along_dim(places[:, None, None], dim=1)

        def sharpen(head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
            """Half precision would round the two large logits before they are subtracted."""
            logits = logits.float()
            if type(head) is torch.nn.Linear:
                exact = inputs[0].float() @ head.weight[self.answers].float().T
                bias = 0 if head.bias is None else head.bias[self.answers]
                logits[..., self.answers] = exact + bias
            return logits

        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(keep), head.register_forward_hook(sharpen):
            yield

    def read_by(self, ask: Ask, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        self.answers = list(tokens or ())
        found: dict[int, Tensor] = {}
        for numbers, rows, cache in self._calls(sequences):
            logits = ask(rows, cache)
            logits = logits if tokens is None else logits[:, self.answers]
            found |= dict(zip(numbers.tolist(), logits, strict=True))
        unasked = torch.zeros_like(logits[0])  # for a parent
        in_order = [found.get(number, unasked) for number in range(len(sequences))]
        return SlotLogits(torch.stack(in_order)[:, None])

    def _calls(self, sequences: Sequences) -> Iterator[tuple[np.ndarray, list[np.ndarray], Any]]:
        """Parents of one length are read together, so that no cache holds padding."""
        ids = np.split(sequences.ids, sequences.bounds[1:-1])
        parents, lengths = sequences.parents, sequences.lengths
        inherited = np.where(parents == packing.NO_PARENT, 0, lengths[parents])
        asking = np.setdiff1d(np.arange(len(ids)), parents)
        for family in _equal_in(inherited, asking):
            size = inherited[family[0]]
            read = np.unique(parents[family])
            cache = self.cache_of([ids[n] for n in read]) if size and self.shares else None
            most = max(_MOST_CACHED_TOKENS // (size + lengths[family].max()), 1)
            for alike in _equal_in(lengths * (not self.pads), family):
                for numbers in np.array_split(alike, -(-len(alike) // most)):
                    rows = [ids[n] for n in numbers]
                    own = copy.deepcopy(cache)
                    if own is not None:
                        own.reorder_cache(torch.from_numpy(read.searchsorted(parents[numbers])))
                    elif size:
                        rows = [np.concatenate([ids[parents[n]], ids[n]]) for n in numbers]
                    yield numbers, rows, own

    @torch.inference_mode()
    def _choose_way(self) -> None:
        """The quickest that gives the logits of each sequence alone."""
        first, second, *ends = np.split(np.arange(10, 43), [9, 18, 24, 28])
        alone = [np.concatenate(pair) for pair in zip((first, first, second), ends, strict=True)]
        rows = [first, second, *ends]
        together = Sequences.of([row.tolist() for row in rows])
        together.parents[2:] = [0, 0, 1]
        tolerance = 1e-4 if self.precision.dtype == "float32" else 0.05
        right = None
        for way in product([True, False], [True, False] if self.may_pad else [False]):
            self.shares, self.pads = way
            try:
                if right is None:
                    right = torch.cat([self.ask([row], None) for row in alone])
                gaps = self.read(together, None).logits[2:, 0] - right
            except Exception as error:  # Each kind of cache has its own.
                if is_out_of_memory(error):
                    raise
                cause = first_line(error)
                continue
            if not any(way) or gaps.square().mean().sqrt() <= tolerance * right.std(dim=1).mean():
                return
        raise SetscError(f"transformers cannot score {self.checkpoint.name} ({cause}). {ELSEWHERE}")


def _equal_in(keys: np.ndarray, numbers: np.ndarray) -> list[np.ndarray]:
    return [numbers[keys[numbers] == key] for key in np.unique(keys[numbers])]


class DiffusionGemma(CausalModel):
    """A causal encoder reads the prompt into a cache, and a decoder then denoises a canvas."""

    may_pad = False  # The decoder sees all of the cache.

    def ask(
        self,
        rows: list[np.ndarray],
        cache: Any,
        canvases: Sequence[list[int]] = ([1, 2],),
        slot: int = 0,
    ) -> Tensor:
        """The mean over the canvases. Decoding leaves the cache as it is."""
        cache = self.model.get_encoder()(input_ids=self.padded(rows), cache=cache).cache
        drawn = torch.tensor(canvases, device=self.device)[:, None].expand(-1, len(rows), -1)
        with self.head_only_at(torch.full([len(rows)], slot, device=self.device)):
            each = [self.model(cache=cache, decoder_input_ids=ids).logits[:, 0] for ids in drawn]
        return torch.stack(each).mean(dim=0)

    def cache_of(self, rows: list[np.ndarray]) -> Any:
        return self.model.get_encoder()(input_ids=self.padded(rows)).cache


@dataclass(frozen=True)
class CanvasReader:
    model: DiffusionGemma
    canvases: Sequence[list[int]]
    slot: int

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        ask = partial(self.model.ask, canvases=self.canvases, slot=self.slot)
        return self.model.read_by(ask, sequences, tokens)


def _with_adapter(model: Any, adapter: Checkpoint) -> Any:
    """It is not merged, since half precision would round much of it away."""
    from peft import PeftModel

    fault = f"The adapter {adapter.name} does not fit its base model"
    remedy = "Check base_model_name_or_path in adapter_config.json."
    with explained(fault, remedy), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        return PeftModel.from_pretrained(model, str(adapter.folder)).get_base_model().eval()
