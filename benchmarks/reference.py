"""The paper's scoring loop, written with transformers' own layers.

A document's labels make one padded batch, and the whole vocabulary is computed at every position.
Unlike the paper's code it applies Dream's shift, so that the scores can be compared.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers
from torch import Tensor

from setsc.models.checkpoint import Shape
from setsc.models.families import LLAMA
from setsc.models.packing import Sequences, pad
from setsc.models.transformer import Transformer, hub_parts


def reference_model(ours: Transformer, head: Tensor) -> Any:
    """Llama's layers, or Qwen's for its descendants, on views of our model's weights."""
    shape: Shape = ours.shape
    family = "Qwen2" if shape.family.qkv_bias else "Qwen3" if shape.family.qk_norm else "Llama"
    config = getattr(transformers, f"{family}Config")(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=shape.mlp_width,
        num_hidden_layers=len(ours.layers),
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        head_dim=shape.head_size,
        rms_norm_eps=shape.norm_eps,
        rope_parameters={"rope_type": "default", "rope_theta": shape.rope_theta},
        attn_implementation="sdpa",
    )
    with torch.device("meta"):
        model = getattr(transformers, f"{family}ForCausalLM")(config)
    weights = {"lm_head.weight": head}
    for name, tensor in ours.state_dict().items():
        weights |= hub_parts(replace(shape, family=LLAMA), name, tensor)
    model.load_state_dict(weights, assign=True)
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(head.device)
    return model.eval()


@torch.inference_mode()
def reference_logits(model: Any, sequences: Sequence[Sequence[int]]) -> Tensor:
    inputs = pad(Sequences.of(sequences), 0, model.device)
    length = inputs["input_ids"].shape[1]
    # A ready-made mask that hides only the padding makes the attention bidirectional.
    mask = inputs["attention_mask"].bool()[:, None, None].expand(-1, 1, length, -1)
    return model(inputs["input_ids"], attention_mask=mask, use_cache=False).logits


def reference_loop(model: Any, shift: int, answers: Sequence[int]) -> Callable[..., Tensor]:
    def score(sequences: Sequence[Sequence[int]]) -> Tensor:
        slots = [len(ids) - 1 - shift for ids in sequences]
        at_mask = reference_logits(model, sequences)[range(len(sequences)), slots]
        yes, no = at_mask.float().log_softmax(-1)[:, list(answers)].T
        return (yes - no).cpu()

    return score
