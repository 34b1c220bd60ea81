"""A tiny checkpoint with random weights for every kind of model."""

import torch

from benchmarks.random_checkpoint import CHAT, TINY, write_checkpoint, write_pretrained

_ENCODER = {
    "vocab_size": 512,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 160,
    "initializer_range": 0.2,
    "pad_token_id": 3,
}
_CAUSAL = {
    "vocab_size": 512,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
    "initializer_range": 0.2,
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_SLIDING = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA = _CAUSAL | _SLIDING | {"head_dim": 8}
_GEMMA_4 = _GEMMA | {"global_head_dim": 16}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
_PLAIN_IDS = {"pad_token_id": 3, "bos_token_id": 1, "eos_token_id": 2}
_YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 2.0}
# Those that transformers runs: each has something that could go wrong.
THROUGH_TRANSFORMERS = {
    "mistral": ("MistralForCausalLM", _CAUSAL | {"sliding_window": 8}),
    "mixtral": ("MixtralForCausalLM", _CAUSAL | {"num_local_experts": 4}),
    "gemma2": ("Gemma2ForCausalLM", _GEMMA | {"final_logit_softcapping": 1.5}),
    "phi3": ("Phi3ForCausalLM", _CAUSAL | _PLAIN_IDS),
    "granite": ("GraniteForCausalLM", _CAUSAL | {"logits_scaling": 0.25}),
    "mamba": ("MambaForCausalLM", _CAUSAL),
    "qwen2-yarn": ("Qwen2ForCausalLM", _CAUSAL | {"rope_parameters": _YARN}),
    "gemma4": (
        "Gemma4ForConditionalGeneration",
        {
            "text_config": _GEMMA_4
            | {"vocab_size_per_layer_input": 512, "hidden_size_per_layer_input": 8}
            | {"final_logit_softcapping": 1.5},
            "vision_config": _VISION,
        },
    ),
    "qwen3.5": (
        "Qwen3_5ForConditionalGeneration",
        {
            "text_config": _CAUSAL
            | {"layer_types": ["linear_attention", "full_attention"], "head_dim": 32}
            | dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8)
            | dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
            "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16}
            | {"num_heads": 2, "out_hidden_size": 32},
        },
    ),
}
_THREE_CLASSES = {"id2label": dict(enumerate(["contradiction", "neutral", "entailment"]))}
_RECIPES = {
    **THROUGH_TRANSFORMERS,
    "diffusion-gemma": (
        "DiffusionGemmaForBlockDiffusion",
        {
            "text_config": _GEMMA_4
            | {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 16},
            "vision_config": _VISION,
            "initializer_range": 0.2,
        },
    ),
    "deberta": (
        "DebertaV2ForSequenceClassification",
        _ENCODER
        | {
            "id2label": {0: "entailment", 1: "not_entailment"},
            "relative_attention": True,
            "share_att_key": True,
            "position_buckets": 16,
            "pos_att_type": ["p2c", "c2p"],
            "norm_rel_ebd": "layer_norm",
            "position_biased_input": False,
            "pooler_hidden_size": 32,
        },
    ),
    "bert-nli": ("BertForSequenceClassification", _ENCODER | _THREE_CLASSES),
    "bart-nli": (
        "BartForSequenceClassification",
        _THREE_CLASSES
        | dict.fromkeys(("encoder_layers", "decoder_layers"), 1)
        | dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2)
        | dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32)
        | {"vocab_size": 512, "pad_token_id": 3, "bos_token_id": 1, "init_std": 0.2},
    ),
    "masked": ("RobertaForMaskedLM", _ENCODER),
    "embedder": ("BertModel", _ENCODER),
    "llama": (
        "LlamaForCausalLM",
        _CAUSAL | {"tie_word_embeddings": True, "rope_parameters": _LLAMA3_ROPE},
    ),
    "qwen2": ("Qwen2ForCausalLM", _CAUSAL),
    "qwen3": ("Qwen3ForCausalLM", _CAUSAL | {"head_dim": 16, "tie_word_embeddings": True}),
}


def write_tiny(name, folder):
    if name in TINY:
        return write_checkpoint(folder, TINY[name])
    import transformers

    architecture, settings = _RECIPES[name]
    kind = getattr(transformers, architecture)
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    for key, parameter in model.named_parameters():
        if key.endswith(("bias", "_norm.weight")):  # They start alike, which would hide a slip.
            parameter.data += torch.randn_like(parameter) / 10
    write_pretrained(folder, model, second_type=int(name == "bert-nli"))
    if name == "diffusion-gemma":
        (folder / "chat_template.jinja").write_text(CHAT)
    return folder
