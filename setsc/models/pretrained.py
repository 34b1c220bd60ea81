"""Loading through transformers, and the encoders that encoder.py does not implement."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setsc.errors import SetscError, first_line
from setsc.models.checkpoint import ELSEWHERE, Checkpoint, nli_classes
from setsc.models.devices import Precision, is_apple_gpu, is_out_of_memory
from setsc.models.encoder import pool, pooling_modes
from setsc.models.linear import quantize
from setsc.models.packing import (
    Embeddings,
    Sequences,
    SlotLogits,
    mean_at,
    middle_layer,
    pad,
    probed_layer,
    send,
)
from setsc.models.tokenizer import load_tokenizer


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
        return pad(sequences, filler, self.device, self.checkpoint.context)


class MaskedLanguageModel(Pretrained):
    auto_class = "AutoModelForMaskedLM"

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        (slots,) = send(self.device, sequences.slots)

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
            (starts,) = send(self.device, sequences.slots)
            positions = torch.arange(inputs["input_ids"].shape[1], device=self.device)
            inputs["token_type_ids"] = (positions >= starts) * second
        questions = sequences.question_table(
            np.arange(len(sequences)) * inputs["input_ids"].shape[1]
        )
        output = self.model(**inputs, output_hidden_states=bool(questions.size))
        states = None
        if questions.size:
            layers = output.get("hidden_states") or output["encoder_hidden_states"]
            probed = layers[probed_layer(len(layers) - 1)].flatten(0, 1)
            states = mean_at(probed, *send(self.device, questions))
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
        middle = output.hidden_states[middle_layer(len(output.hidden_states) - 1)]
        vectors = pool(last.float(), inputs["attention_mask"], pooling_modes(self.checkpoint))
        is_real = np.arange(last.shape[1]) < sequences.lengths[:, None]
        (real,) = send(self.device, np.flatnonzero(is_real))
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
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            checkpoint.folder, trust_remote_code=False, output_loading_info=True, **options
        )
    except Exception as error:  # Each weight format and model family has its own errors.
        if is_out_of_memory(error):
            raise
        raise SetscError(
            f"Could not load {checkpoint.name} ({first_line(error)}). Install what that names, or "
            f"else fetch the model again. {ELSEWHERE}"
        ) from None
    finally:
        notices.set_verbosity(verbosity)
        if had_bars:
            notices.enable_progress_bar()
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise SetscError(f"{checkpoint.name} lacks the tensor {missing[0]}. Fetch it again.")
    return model


def check_quantiser(checkpoint: Checkpoint) -> None:
    """A library that is missing should not cost a download."""
    if not (settings := checkpoint.config.get("quantization_config")):
        return
    from transformers.quantizers import AutoHfQuantizer

    try:
        quantiser = AutoHfQuantizer.from_config(dict(settings), pre_quantized=True)
        quantiser.validate_environment(device_map=None)
    except Exception as error:  # transformers would pass over an unknown method, and load noise.
        raise SetscError(
            f"{checkpoint.name} is quantised in a way that transformers cannot load here "
            f"({first_line(error)[:300]}). Install what that names. {ELSEWHERE}"
        ) from None
