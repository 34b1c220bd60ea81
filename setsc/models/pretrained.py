"""Encoders that transformers itself implements: NLI, masked-language and embedding models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from setsc.errors import SetscError, first_line
from setsc.models.architecture import nli_classes
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import is_out_of_memory
from setsc.models.packing import Request, pack, pad, slot_table
from setsc.models.pooling import pool, pooling_modes
from setsc.models.precision import quantize, quiet_torchao
from setsc.models.tokenizer import load_tokenizer

_CLASSES = {
    "nli": "AutoModelForSequenceClassification",
    "masked": "AutoModelForMaskedLM",
    "embedding": "AutoModel",
}


class Pretrained:
    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, int8: bool
    ) -> None:
        self.checkpoint, self.device = checkpoint, device
        self.model = _load(checkpoint, dtype).to(device).eval().requires_grad_(False)
        if int8:
            quantize(self.model.base_model)

    def inputs(self, requests: Sequence[Request]) -> dict[str, Tensor]:
        return pad(requests, self.checkpoint.config.get("pad_token_id") or 0, self.device)


class MaskedLanguageModel(Pretrained):
    def logits(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Tensor:
        slots = torch.from_numpy(slot_table(requests)).to(self.device)

        def keep_slots(module: Any, inputs: Any, output: Any) -> None:
            # Each family builds its head differently, but all apply it to these states.
            states = output.last_hidden_state
            output.last_hidden_state = states.take_along_dim(slots[..., None], dim=1)

        with self.model.base_model.register_forward_hook(keep_slots):
            logits = self.model(**self.inputs(requests)).logits
        return (logits if tokens is None else logits[..., list(tokens)]).float()


class EntailmentModel(Pretrained):
    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, int8: bool
    ) -> None:
        super().__init__(checkpoint, device, dtype, int8)
        self.classes = list(nli_classes(checkpoint.config, checkpoint.name))
        from setsc.models import deberta

        is_v3 = deberta.supports(self.model.config)
        self.packed = deberta.PackedDeberta(self.model) if is_v3 else None

    def logits(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Tensor:
        """Entailment and its opposite. A request's slot is where its hypothesis begins."""
        if self.packed:
            return self.packed(pack(requests, self.device))[:, None, self.classes].float()
        inputs = self.inputs(requests)
        if self.checkpoint.config.get("type_vocab_size", 0) > 1:
            second = load_tokenizer(self.checkpoint).wrapping(pair=True).second_type
            starts = torch.from_numpy(slot_table(requests)).to(self.device)
            positions = torch.arange(inputs["input_ids"].shape[1], device=self.device)
            inputs["token_type_ids"] = (positions >= starts) * second
        return self.model(**inputs).logits[:, None, self.classes].float()


class EmbeddingModel(Pretrained):
    def vectors(self, requests: Sequence[Request]) -> Tensor:
        inputs = self.inputs(requests)
        states = self.model(**inputs).last_hidden_state.float()
        return pool(states, inputs["attention_mask"], pooling_modes(self.checkpoint))


@quiet_torchao()
def _load(checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    import transformers

    # Its progress bar and its report of unused tensors are noise here; missing ones are checked.
    notices = transformers.logging
    verbosity, had_bars = notices.get_verbosity(), notices.is_progress_bar_enabled()
    notices.set_verbosity_error()
    notices.disable_progress_bar()
    try:
        model, report = getattr(transformers, _CLASSES[checkpoint.kind]).from_pretrained(
            checkpoint.folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # Each weight format and model family has its own errors.
        if is_out_of_memory(error):
            raise
        raise SetscError(
            f"Could not load {checkpoint.name} ({first_line(error)}). Fetch the model again."
        ) from None
    finally:
        notices.set_verbosity(verbosity)
        if had_bars:
            notices.enable_progress_bar()
    unused = ("pooler.",) if checkpoint.kind == "embedding" else ()
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise SetscError(f"{checkpoint.name} lacks the tensor {missing[0]}. Fetch it again.")
    return model
