"""Checkpoints with random weights in the hub's layout, at any size. The tests use them too."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch import Tensor

from setsc.models.checkpoint import Shape, shape_of
from setsc.models.transformer import Transformer, hub_parts

FULL_SIZE: dict[str, dict[str, Any]] = {
    "llada": {
        "model_type": "llada",
        "architectures": ["LLaDAModelLM"],
        "n_layers": 32,
        "d_model": 4096,
        "n_heads": 32,
        "n_kv_heads": 32,
        "mlp_hidden_size": 12288,
        "vocab_size": 126464,
        "max_sequence_length": 4096,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000.0,
    },
    "dream": {
        "model_type": "Dream",
        "architectures": ["DreamModel"],
        "num_hidden_layers": 28,
        "hidden_size": 3584,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
        "intermediate_size": 18944,
        "vocab_size": 152064,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1000000.0,
    },
}
_SMALL = {
    **dict.fromkeys(("n_layers", "num_hidden_layers", "n_kv_heads", "num_key_value_heads"), 2),
    **dict.fromkeys(("d_model", "hidden_size"), 64),
    **dict.fromkeys(("n_heads", "num_attention_heads"), 4),
    **dict.fromkeys(("mlp_hidden_size", "intermediate_size"), 96),
    "vocab_size": 512,
}
TINY = {name: {k: _SMALL.get(k, v) for k, v in full.items()} for name, full in FULL_SIZE.items()}

CONTROLS = ["<mask>", "<s>", "</s>", "<pad>"]
CHAT = (
    "{% for turn in messages %}<s>{{ turn.role }}\n{{ turn.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
_WORDS = "Document:\n\nQuestion: Does this document express the label?\nAnswer: yes no true false"


def small_tokenizer(more_words: str = "") -> Tokenizer:
    """Byte-level BPE that knows the paper's prompt and these words, and all else byte by byte."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([_WORDS, more_words], trainer)
    return tokenizer


def random_tensors(shape: Shape, seed: int = 0) -> Iterator[tuple[str, Tensor]]:
    """Scaled so that activations keep their size from layer to layer."""
    with torch.device("meta"):
        ours = Transformer(shape).state_dict()
    if not shape.tied_head:
        ours["head"] = ours["embedding"]
    generator = torch.Generator().manual_seed(seed)
    for role, stacked in ours.items():
        for name, part in hub_parts(shape, role, stacked).items():
            size = part.shape
            # Drawing eight billion numbers takes minutes, so a prime number of them is repeated.
            values = torch.randn(min(size.numel(), 1_000_003), generator=generator)
            values = 1 + values / 10 if "norm" in role else values / size[-1] ** 0.5
            tiled = values.bfloat16().repeat(-(-size.numel() // len(values)))
            yield name, tiled[: size.numel()].view(size)


def write_checkpoint(
    folder: Path, config: dict[str, Any], shards: int = 2, seed: int = 0, words: str = ""
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    shape = shape_of(config, str(folder))
    tokenizer = small_tokenizer(words)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": CHAT}))
    (folder / "config.json").write_text(json.dumps(config | {"mask_token_id": 0}))
    parameters = shape.layers * shape.layer_parameters + 2 * shape.vocabulary * shape.width
    places: dict[str, str] = {}
    waiting: dict[str, Tensor] = {}

    def flush() -> None:
        file = f"model-{len(set(places.values())) + 1:05}-of-{shards:05}.safetensors"
        save_file(waiting, folder / file)
        places.update(dict.fromkeys(waiting, file))
        waiting.clear()

    for name, tensor in random_tensors(shape, seed):
        if sum(each.numel() for each in waiting.values()) > parameters / shards:
            flush()
        waiting[name] = tensor
    flush()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def write_pretrained(folder: Path, model: Any, words: str = "", second_type: int = 0) -> Path:
    """One of transformers' models, with a tokenizer. A bare BERT becomes a sentence embedder."""
    model.save_pretrained(folder)
    kind = type(model).__name__
    tokenizer = small_tokenizer(words)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A" if model.can_generate() else "<s> $A </s>",
        pair=f"<s> $A </s> $B:{second_type} </s>:{second_type}",
        special_tokens=[("<s>", 1), ("</s>", 2)],
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    if kind == "BertModel":
        steps = [("", "Transformer"), ("1_Pooling", "Pooling")]
        modules = [
            {"name": t, "path": p, "type": f"sentence_transformers.models.{t}"} for p, t in steps
        ]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling").mkdir()
        pooling = {
            "pooling_mode_mean_tokens": True,
            "word_embedding_dimension": model.config.hidden_size,
        }
        (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return folder
