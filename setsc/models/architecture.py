"""What a config.json describes: the kind of model and, for our own transformer, its shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from setsc.errors import SetscError

Kind = Literal["diffusion", "causal", "masked", "nli", "embedding"]
Config = Mapping[str, Any]

_OWN_ARCHITECTURES = {
    "llada": "LLaDAModelLM",
    "Dream": "DreamModel",
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
}

# The values each switch may have. Any other changes the maths, and would give wrong scores.
_OFF = (False, None)
_LLADA_SWITCHES: dict[str, tuple[object, ...]] = {
    "rope": (True,),
    "rope_full_precision": (True,),
    "layer_norm_with_affine": (True,),
    "block_type": ("llama",),
    "layer_norm_type": ("rms",),
    "activation_type": ("silu",),
    "block_group_size": (1,),
    "clip_qkv": (None,),
    "rope_scaling": (None,),
    **dict.fromkeys(("alibi", "attention_layer_norm", "input_emb_norm", "scale_logits"), _OFF),
    **dict.fromkeys(("include_bias", "include_qkv_bias", "bias_for_layer_norm"), _OFF),
    **dict.fromkeys(("weight_tying", "multi_query_attention", "num_experts"), _OFF),
    "quantization_config": (None,),
}
_LLAMA_SWITCHES: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu",),
    "partial_rotary_factor": (1, None),
    **dict.fromkeys(("use_sliding_window", "use_mrope", "mlp_bias", "rope_interleaved"), _OFF),
    "quantization_config": (None,),
}
_DREAM_SWITCHES = _LLAMA_SWITCHES | {
    "tie_word_embeddings": _OFF,
    "rope_scaling": (None,),
    "sliding_window": (None,),
}
_DREAM_CONTEXT = 2048  # Its makers' figure; the config repeats Qwen2.5's 131,072.


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    mlp_width: int
    vocabulary: int
    context: int
    norm_eps: float
    rope_theta: float
    llama3_rope: Mapping[str, float] | None = None
    qkv_bias: bool = False
    tied_head: bool = False
    causal: bool = False

    @property
    def layer_parameters(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.width * (attention + 3 * self.mlp_width)


def kind_of(config: Config, name: str, has_modules: bool) -> Kind:
    """Which scorer a checkpoint needs. An embedding model is known by its modules.json."""
    family = config.get("model_type")
    architecture = str((config.get("architectures") or [""])[0])
    if not has_modules and family in _OWN_ARCHITECTURES and "Classif" not in architecture:
        if architecture in ("", _OWN_ARCHITECTURES[family]):
            return "causal" if shape_of(config, name).causal else "diffusion"
    elif not _needs_its_own_code(config):
        if architecture.endswith("ForSequenceClassification"):
            nli_classes(config, name)
            return "nli"
        if has_modules:
            return "embedding"
        if architecture.endswith("ForMaskedLM"):
            return "masked"
    raise SetscError(
        f"{name}: the architecture {architecture or 'unnamed'} (model_type {family}) is not "
        "supported. Use LLaDA, Dream, Llama, Qwen2, or an NLI, masked-language or "
        "sentence-embedding model."
    )


def _needs_its_own_code(config: Config) -> bool:
    if "model_type" not in config:
        return True
    if "auto_map" not in config:
        return False
    from transformers import CONFIG_MAPPING

    return config["model_type"] not in CONFIG_MAPPING


def nli_classes(config: Config, name: str) -> tuple[int, int]:
    """The entailment class, and the one it is set against: contradiction, or not-entailment."""
    names = config.get("id2label") or {i: text for text, i in config.get("label2id", {}).items()}
    classes = {str(text).lower(): int(index) for index, text in names.items()}
    entailed = [i for text, i in classes.items() if text.startswith("entail")]
    opposed = [i for text, i in classes.items() if text.startswith("contradict")] or [
        i for text, i in classes.items() if text.startswith(("not", "non")) and "entail" in text
    ]
    if not entailed or not opposed:
        raise SetscError(
            f"{name} is a classifier, but not an NLI model: id2label in its config.json needs "
            f"entailment, and contradiction or not_entailment, but has {sorted(classes)[:6]}."
        )
    return entailed[0], opposed[0]


def shape_of(config: Config, name: str) -> Shape:
    family = config["model_type"]
    switches = {"llada": _LLADA_SWITCHES, "Dream": _DREAM_SWITCHES}.get(family, _LLAMA_SWITCHES)
    if family == "llama":
        switches = switches | {"attention_bias": _OFF}
    for key, allowed in switches.items():
        if key in config and config[key] not in allowed:
            raise _unsupported(name, key, config[key])
    try:
        return _llada_shape(config) if family == "llada" else _llama_shape(config, name)
    except KeyError as missing:
        raise SetscError(f"{name}: config.json lacks {missing}. Restore the original.") from None


def _unsupported(name: str, key: str, value: object) -> SetscError:
    return SetscError(
        f"{name}: config.json sets {key} to {value!r}, which setsc does not implement. "
        "Use a checkpoint without it."
    )


def _llada_shape(config: Config) -> Shape:
    width, heads = config["d_model"], config["n_heads"]
    return Shape(
        family="llada",
        layers=config["n_layers"],
        width=width,
        heads=heads,
        kv_heads=config.get("n_kv_heads") or heads,
        head_size=width // heads,
        mlp_width=config.get("mlp_hidden_size") or config["mlp_ratio"] * width,
        vocabulary=config.get("embedding_size") or config["vocab_size"],
        context=config["max_sequence_length"],
        norm_eps=config["rms_norm_eps"],
        rope_theta=config["rope_theta"],
    )


def _llama_shape(config: Config, name: str) -> Shape:
    family, width, heads = (config[k] for k in ("model_type", "hidden_size", "num_attention_heads"))
    rope_key = "rope_parameters" if config.get("rope_parameters") else "rope_scaling"
    rope = config.get(rope_key) or {}
    rope_type = rope.get("rope_type") or rope.get("type") or "default"
    if rope_type not in ("default", "llama3"):
        raise _unsupported(name, rope_key, rope_type)
    context = config["max_position_embeddings"]
    return Shape(
        family=family,
        layers=config["num_hidden_layers"],
        width=width,
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or width // heads,
        mlp_width=config["intermediate_size"],
        vocabulary=config["vocab_size"],
        context=min(context, _DREAM_CONTEXT) if family == "Dream" else context,
        norm_eps=config["rms_norm_eps"],
        rope_theta=rope.get("rope_theta") or config.get("rope_theta", 10_000.0),
        llama3_rope=rope if rope_type == "llama3" else None,
        qkv_bias=family != "llama",
        tied_head=bool(config.get("tie_word_embeddings")),
        causal=family != "Dream",
    )
