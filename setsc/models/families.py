"""One record for each family of checkpoints that our own transformer runs.

No field has a default, so a new family must state every fact that would change its scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass

# Our name for a module, and the hub's names for the tensors stacked in it.
_LLAMA_TENSORS = {
    "embedding": ["model.embed_tokens"],
    "final_norm": ["model.norm"],
    "head": ["lm_head"],
    "layers": ["model.layers"],
    "attention_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "query_norm": ["self_attn.q_norm"],
    "key_norm": ["self_attn.k_norm"],
    "attention_out": ["self_attn.o_proj"],
    "mlp_norm": ["post_attention_layernorm"],
    "gate_up": ["mlp.gate_proj", "mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
# Our name for a size, and the config's keys for it. The first that is set counts.
_LLAMA_SIZES = {
    "layers": ["num_hidden_layers"],
    "width": ["hidden_size"],
    "heads": ["num_attention_heads"],
    "kv_heads": ["num_key_value_heads", "num_attention_heads"],
    "mlp_width": ["intermediate_size"],
    "vocabulary": ["vocab_size"],
    "context": ["max_position_embeddings"],
}
_OFF = (False, None)
_LLAMA_SWITCHES: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu",),
    "partial_rotary_factor": (1, None),
    "quantization_config": (None,),
    **dict.fromkeys(("use_sliding_window", "use_mrope", "mlp_bias", "rope_interleaved"), _OFF),
}


@dataclass(frozen=True, eq=False)
class Family:
    model_type: str
    architecture: str
    aliases: Mapping[str, str]
    causal: bool  # otherwise every token attends to every other, and answers fill a mask
    shift: int  # the mask at position p is predicted by the output at p - shift
    qkv_bias: bool
    qk_norm: bool  # RMSNorm over each head, before the rotation
    trained_context: int | None  # where the config overstates it
    mask_text: str | None  # where neither the config nor the tokenizer names the mask
    split_pattern: str | None  # for a tokenizer that comes as vocab.json and merges.txt alone
    siblings: Mapping[str, str]  # a mark in the name of a look-alike, and what that really is
    switches: Mapping[str, tuple[object, ...]]  # any other value changes the maths
    sizes: Mapping[str, list[str]]
    tensors: Mapping[str, list[str]]


LLADA = Family(
    model_type="llada",
    architecture="LLaDAModelLM",
    aliases={
        "llada": "GSAI-ML/LLaDA-8B-Instruct",
        "llada-8b-instruct": "GSAI-ML/LLaDA-8B-Instruct",
        "llada-8b-base": "GSAI-ML/LLaDA-8B-Base",
        "llada-1.5": "GSAI-ML/LLaDA-1.5",
    },
    causal=False,
    shift=0,
    qkv_bias=False,
    qk_norm=False,
    trained_context=None,
    mask_text=None,
    split_pattern=None,
    siblings={},
    switches={
        **dict.fromkeys(("rope", "rope_full_precision", "layer_norm_with_affine"), (True,)),
        "block_type": ("llama",),
        "layer_norm_type": ("rms",),
        "activation_type": ("silu",),
        "block_group_size": (1,),
        **dict.fromkeys(("clip_qkv", "rope_scaling", "quantization_config"), (None,)),
        **dict.fromkeys(("alibi", "attention_layer_norm", "input_emb_norm", "scale_logits"), _OFF),
        **dict.fromkeys(("include_bias", "include_qkv_bias", "bias_for_layer_norm"), _OFF),
        **dict.fromkeys(("weight_tying", "multi_query_attention", "num_experts"), _OFF),
    },
    sizes={
        "layers": ["n_layers"],
        "width": ["d_model"],
        "heads": ["n_heads"],
        "kv_heads": ["n_kv_heads", "n_heads"],
        "mlp_width": ["mlp_hidden_size", "mlp_ratio"],
        "vocabulary": ["embedding_size", "vocab_size"],
        "context": ["max_sequence_length"],
    },
    tensors={
        "embedding": ["model.transformer.wte"],
        "final_norm": ["model.transformer.ln_f"],
        "head": ["model.transformer.ff_out"],
        "layers": ["model.transformer.blocks"],
        "attention_norm": ["attn_norm"],
        "qkv": ["q_proj", "k_proj", "v_proj"],
        "attention_out": ["attn_out"],
        "mlp_norm": ["ff_norm"],
        "gate_up": ["ff_proj", "up_proj"],
        "down": ["ff_out"],
    },
)
DREAM = Family(
    model_type="Dream",
    architecture="DreamModel",
    aliases={
        "dream": "Dream-org/Dream-v0-Instruct-7B",
        "dream-7b-instruct": "Dream-org/Dream-v0-Instruct-7B",
        "dream-7b-base": "Dream-org/Dream-v0-Base-7B",
    },
    causal=False,
    shift=1,
    qkv_bias=True,
    qk_norm=False,
    trained_context=2048,
    mask_text=None,
    split_pattern=(
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    siblings={},
    switches=_LLAMA_SWITCHES
    | {"tie_word_embeddings": _OFF, "rope_scaling": (None,), "sliding_window": (None,)},
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)
ILLADA = Family(
    model_type="illada",
    architecture="ILLaDAForCausalLM",
    aliases={"illada": "GSAI-ML/iLLaDA-8B-Instruct", "illada-8b": "GSAI-ML/iLLaDA-8B-Instruct"},
    causal=False,  # Despite the architecture's name.
    shift=0,
    qkv_bias=False,
    qk_norm=False,
    trained_context=None,
    mask_text="<[MASK]>",
    split_pattern=None,
    siblings={},
    switches=_LLAMA_SWITCHES | {"attention_bias": _OFF, "layer_norm_eps": (None,)},
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)
QWEN3_DIFFUSION = Family(
    model_type="a2d-qwen3",
    architecture="A2DQwen3LMHeadModel",
    aliases={"qwen3-diffusion": "dllm-hub/Qwen3-0.6B-diffusion-mdlm-v0.1"},
    causal=False,
    shift=0,
    qkv_bias=False,
    qk_norm=True,
    trained_context=1024,
    mask_text=None,
    split_pattern=None,
    siblings={"bd3lm": "block-causal"},
    switches=_LLAMA_SWITCHES | {"attention_bias": _OFF},
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)
LLAMA = Family(
    model_type="llama",
    architecture="LlamaForCausalLM",
    aliases={"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    causal=True,
    shift=0,
    qkv_bias=False,
    qk_norm=False,
    trained_context=None,
    mask_text=None,
    split_pattern=None,
    siblings={},
    switches=_LLAMA_SWITCHES | {"attention_bias": _OFF},
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)
QWEN2 = Family(
    model_type="qwen2",
    architecture="Qwen2ForCausalLM",
    aliases={"qwen2.5-7b": "Qwen/Qwen2.5-7B-Instruct"},
    causal=True,
    shift=0,
    qkv_bias=True,
    qk_norm=False,
    trained_context=None,
    mask_text=None,
    split_pattern=None,
    siblings={},
    switches=_LLAMA_SWITCHES,
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)
QWEN3 = Family(
    model_type="qwen3",
    architecture="Qwen3ForCausalLM",
    aliases={"qwen3": "Qwen/Qwen3-0.6B", "qwen3-reranker": "Qwen/Qwen3-Reranker-0.6B"},
    causal=True,
    shift=0,
    qkv_bias=False,
    qk_norm=True,
    trained_context=None,
    mask_text=None,
    split_pattern=None,
    siblings={},
    switches=_LLAMA_SWITCHES | {"attention_bias": _OFF},
    sizes=_LLAMA_SIZES,
    tensors=_LLAMA_TENSORS,
)

FAMILIES = {
    family.model_type: family
    for family in (LLADA, DREAM, ILLADA, QWEN3_DIFFUSION, LLAMA, QWEN2, QWEN3)
}
