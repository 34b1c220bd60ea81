"""A model's folder: what its config describes, and which files hold its weights."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from setsc.messages import SetscError, explained
from setsc.models.devices import Precision
from setsc.models.families import FAMILIES, Family

Config = Mapping[str, Any]
WEIGHT_FILES = (
    "model.safetensors.index.json",
    "model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
)
ADAPTER = "adapter_config.json"
ELSEWHERE = "Serve it with vLLM or the like, and give --endpoint."
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spm.model", "tokenizer.model")
_WIDE = ("float32", None)
# These embedding models were trained with a prefix, but only their cards say so.
_PREFIXES = {
    r"(\b|_)e5-(small|base|large)": "query: ",
    r"nomic-embed-text": "classification: ",
    r"modernbert-embed": "search_query: ",
}
# The start of the SHA-256 of a config.json that does not name its model.
_BY_CONFIG = {"5dfb0363cd0243be": "e5-small-v2", "01cc39aa39538a81": "e5-base-v2"}


@dataclass(frozen=True)
class Shape:
    family: Family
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
    llama3_rope: Mapping[str, float] | None
    tied_head: bool

    @property
    def qkv_rows(self) -> list[int]:
        """Of the queries, the keys and the values, in the one product that makes all three."""
        return [heads * self.head_size for heads in (self.heads, self.kv_heads, self.kv_heads)]

    @property
    def layer_parameters(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.width * (attention + 3 * self.mlp_width)


def kind_of(config: Config, name: str, has_modules: bool) -> str:
    """The name of the kind of scorer that a checkpoint needs. An embedder has modules.json."""
    family = FAMILIES.get(str(config.get("model_type")))
    architecture = str((config.get("architectures") or [""])[0])
    # A reranker may carry a modules.json too, and is still read at its answer words.
    is_embedder = has_modules and not is_reranker(name)
    if family and not is_embedder and architecture in ("", family.architecture):
        try:
            shape_of(config, name)
            return "causal" if family.causal else "diffusion"
        except SetscError:
            if not family.causal:  # transformers has the switches that our causal pass lacks.
                raise
    about = f"{name}: the architecture {architecture or 'unnamed'} is not supported."
    if "model_type" in config and _needs_its_own_code(config):
        cause = "It needs the code that comes with it, which setsc never runs."
        raise SetscError(f"{about} {cause} {ELSEWHERE}")
    if architecture.endswith("ForSequenceClassification"):
        nli_classes(config, name)
        return "nli"
    if not is_embedder and _is_language_model(config, architecture):
        return "canvas" if config["model_type"] == "diffusion_gemma" else "transformers"
    if has_modules and "model_type" in config:
        return "embedding"
    if architecture.endswith("ForMaskedLM"):
        return "masked"
    raise SetscError(
        f"{about} The installed transformers has no causal, NLI, masked-language or embedding "
        f"model of type {config.get('model_type')}. If it is new, run: pip install -U "
        f"transformers. {ELSEWHERE}"
    )


def _is_language_model(config: Config, architecture: str) -> bool:
    """Of one that also sees pictures, the text side is used."""
    if architecture.endswith("ForMaskedLM") or config.get("is_encoder_decoder"):
        return False
    from transformers.models.auto import modeling_auto

    causal = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    both = causal, modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    classes = [names.get(str(config.get("model_type"))) for names in both]
    return architecture in classes or (not architecture and any(classes))


def is_reranker(name: str) -> bool:
    return "reranker" in own_name(name)


def is_deberta_v3(config: Config) -> bool:
    """Whether encoder.py implements this NLI model. Any other goes through transformers."""
    terms = config.get("pos_att_type") or ()
    return (
        config["model_type"] == "deberta-v2"
        and all(config.get(key) for key in ("relative_attention", "share_att_key"))
        and config.get("position_buckets", -1) > 0
        and sorted(terms.split("|") if isinstance(terms, str) else terms) == ["c2p", "p2c"]
        and not any(config.get(key) for key in ("type_vocab_size", "conv_kernel_size"))
        and config.get("embedding_size") in (None, config.get("hidden_size"))
        and all(config.get(key, "gelu") == "gelu" for key in ("hidden_act", "pooler_hidden_act"))
    )


def is_plain_bert(config: Config) -> bool:
    """Whether encoder.py implements this embedding model."""
    return (
        config["model_type"] == "bert"
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def _needs_its_own_code(config: Config) -> bool:
    own_classes = config.get("auto_map") or {}
    if not own_classes:
        return False
    from transformers import CONFIG_MAPPING

    if config["model_type"] not in CONFIG_MAPPING:
        return True
    # A model that transformers has taken in keeps its config's class name there. Any other, such
    # as gte-Qwen2, only borrows a model_type, and the stock layers would give noise.
    stock = CONFIG_MAPPING[config["model_type"]].__name__
    is_taken_in = str(own_classes.get("AutoConfig")).endswith(f".{stock}")
    return not is_taken_in and any(name.startswith("AutoModel") for name in own_classes)


def nli_classes(config: Config, name: str) -> tuple[int, int]:
    """The entailment class, and the one it is set against: contradiction, or not-entailment."""
    names = config.get("id2label") or {i: text for text, i in config.get("label2id", {}).items()}
    classes = {str(text).lower(): int(index) for index, text in names.items()}
    entailed = [i for text, i in classes.items() if text.startswith("entail")]
    negated = [i for text, i in classes.items() if re.match("(not|non).*entail", text)]
    opposed = [i for text, i in classes.items() if text.startswith("contradict")] or negated
    if not entailed or not opposed:
        raise SetscError(
            f"{name} is a classifier, but not an NLI model: id2label in its config.json needs "
            f"entailment, and contradiction or not_entailment, but has {sorted(classes)[:6]}."
        )
    return entailed[0], opposed[0]


def shape_of(config: Config, name: str) -> Shape:
    family = FAMILIES[config["model_type"]]
    for key, allowed in family.switches.items():
        if key in config and config[key] not in allowed:
            raise _unsupported(name, key, config[key])
    for mark, what in family.siblings.items():
        if mark in own_name(name):
            fault = f"{name} is a {what} ({mark}) model, whose attention setsc does not implement."
            raise SetscError(f"{fault} Use --model {next(iter(family.aliases))}.")
    rope_key = "rope_parameters" if config.get("rope_parameters") else "rope_scaling"
    rope = config.get(rope_key) or {}
    rope_type = rope.get("rope_type") or rope.get("type") or "default"
    if rope_type not in ("default", "llama3"):
        raise _unsupported(name, rope_key, rope_type)

    def stated(*keys: str) -> Any:
        if not (key := next((key for key in keys if config.get(key)), None)):
            raise SetscError(f"{name}: config.json lacks {keys[0]!r}. Restore the original.")
        return config[key] * stated(*family.sizes["width"]) if "ratio" in key else config[key]

    sizes = {size: stated(*keys) for size, keys in family.sizes.items()}
    sizes["context"] = min(sizes["context"], family.trained_context or sizes["context"])
    return Shape(
        family=family,
        head_size=config.get("head_dim") or sizes["width"] // sizes["heads"],
        norm_eps=stated("rms_norm_eps"),
        rope_theta=rope.get("rope_theta") or config.get("rope_theta", 10_000.0),
        llama3_rope=rope if rope_type == "llama3" else None,
        tied_head=bool(config.get("tie_word_embeddings")),
        **sizes,
    )


def own_name(name: str) -> str:
    """A repository's or folder's name, without the folders above it or a snapshot below."""
    return PurePath(re.sub(r"[/\\]snapshots[/\\]\w+$", "", name)).name.lower()


def _unsupported(name: str, key: str, value: object) -> SetscError:
    fault = f"{name}: config.json sets {key} to {value!r}, which setsc does not implement."
    return SetscError(f"{fault} Use a checkpoint without it.")


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a hub id, or a folder's absolute path
    folder: Path
    revision: str  # the hub's commit, or "sha256:" and a hash of the folder's contents
    base: "Checkpoint | None" = None  # the model to which this LoRA adapter is added

    @property
    def is_local(self) -> bool:
        return self.name == str(self.folder)

    def json(self, file: str) -> Any:
        """A JSON file of the checkpoint, or an empty mapping where it has none."""
        return read_json(self.folder / file)

    @cached_property
    def config(self) -> Config:
        config = (self.base or self).json("config.json")
        if not isinstance(config, dict):
            raise SetscError(f"{self.name}: config.json is not a JSON object. Restore it.")
        return config

    @cached_property
    def kind(self) -> str:
        if not self.base:
            return kind_of(self.config, self.name, (self.folder / "modules.json").is_file())
        is_lora = self.json(ADAPTER).get("peft_type") == "LORA"
        if not is_lora or self.base.kind not in ("causal", "transformers", "canvas"):
            raise SetscError(
                f"{self.name} is no LoRA adapter for a causal language model. Merge it into "
                f"{self.base.name} with peft's merge_and_unload, and give --model the result."
            )
        return "transformers" if self.base.kind == "causal" else self.base.kind

    @property
    def has_tokenizer(self) -> bool:
        return any((self.folder / file).is_file() for file in TOKENIZER_FILES)

    @property
    def is_language_model(self) -> bool:
        """One that transformers runs."""
        return self.kind in ("transformers", "canvas")

    @property
    def text_config(self) -> Config:
        return self.config.get("text_config") or self.config

    @property
    def family(self) -> Family | None:
        """Its record, if our own transformer runs it."""
        return FAMILIES[self.config["model_type"]] if self.kind in ("diffusion", "causal") else None

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.config, self.name)

    @cached_property
    def context(self) -> int:
        """The most tokens the model reads at once."""
        if self.family:
            return self.shape.context
        keys = ("max_position_embeddings", "n_positions", "max_seq_len")
        usual = 2048 if self.is_language_model else 512
        positions = next(filter(None, map(self.text_config.get, keys)), usual)
        # RoBERTa and its kin count positions from the one after their padding token's id.
        if self.config["model_type"] in ("roberta", "xlm-roberta", "camembert", "mpnet"):
            positions -= self.config.get("pad_token_id", 1) + 1
        stated = self.json("sentence_bert_config.json").get("max_seq_length")
        stated = stated or self.json("tokenizer_config.json").get("model_max_length")
        return int(min(positions, stated or positions))

    @property
    def prefix(self) -> str:
        """What an embedding model expects before each text. Its folder can have any name."""
        config = self.json("config_sentence_transformers.json")
        if default := (config.get("prompts") or {}).get(config.get("default_prompt_name")):
            return default
        digest = hashlib.sha256((self.folder / "config.json").read_bytes()).hexdigest()
        card = self.folder / "README.md"
        lines = card.read_text("utf-8", "replace").splitlines() if card.is_file() else ()
        titles = [line for line in lines if re.match(r"# |- name: |base_model:", line)][:3]
        known = _BY_CONFIG.get(digest[:16], "")
        names = " ".join([self.name, known, str(self.config.get("_name_or_path")), *titles])
        return next((p for name, p in _PREFIXES.items() if re.search(name, names, re.I)), "")

    @property
    def has_weights(self) -> bool:
        files = weight_files(self.folder)
        has_own = bool(files) and all(file.is_file() for file in files)
        return has_own and (not self.base or self.base.has_weights)

    def memory(self, precision: Precision) -> int:
        """About how many bytes the weights take on the device."""
        size = 4 if precision.dtype == "float32" else 2
        if self.is_language_model and (stored := _stored_bytes((self.base or self).folder)):
            was_wide = (self.config.get("dtype") or self.config.get("torch_dtype")) in _WIDE
            is_quantised = "quantization_config" in self.config
            return stored if is_quantised else stored * size // (4 if was_wide else 2)
        if self.family:
            layers = self.shape.layers * self.shape.layer_parameters
            table = self.shape.vocabulary * self.shape.width
        else:
            get = self.text_config.get
            width = get("hidden_size") or get("d_model") or get("dim") or 0
            depth = (get("num_hidden_layers") or get("n_layers") or 0) + get("decoder_layers", 0)
            layers = 12 * depth * width**2
            table = get("vocab_size", 0) * width
        return int(layers * (1 if precision.has_eight_bits else size) + table * size)


def read_json(path: Path) -> Any:
    with explained(f"{path} is damaged", "Fetch it again.", ValueError):
        return json.loads(path.read_bytes()) if path.is_file() else {}


def weight_files(folder: Path) -> list[Path]:
    """The files that should hold the weights, whether or not every shard is there."""
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            shards = read_json(folder / name).get("weight_map", {}) if ".index" in name else None
            names = [name] if shards is None else sorted(set(shards.values()))
            return [folder / shard for shard in names]
    return []


def _stored_bytes(folder: Path) -> int:
    """An index says it before the shards are here."""
    stated = read_json(folder / WEIGHT_FILES[0]).get("metadata", {}).get("total_size")
    return int(stated or sum(f.stat().st_size for f in weight_files(folder) if f.is_file()))
