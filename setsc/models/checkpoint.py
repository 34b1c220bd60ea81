"""A model's folder: its config, its kind and which files hold its weights."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

from setsc.errors import SetscError, first_line
from setsc.models.architecture import Config, Shape, kind_of, shape_of
from setsc.models.devices import Precision
from setsc.models.families import FAMILIES, Family
from setsc.storage import recall, remember
from setsc.wording import size_text

log = logging.getLogger(__name__)

WEIGHT_FILES = (
    "model.safetensors.index.json",
    "model.safetensors",
    "pytorch_model.bin.index.json",
    "pytorch_model.bin",
)
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spm.model", "tokenizer.model")
_SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "modules.json")
_WORTH_REMEMBERING = 32 << 20
_WORTH_A_BAR = 1 << 30


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a hub id, or a folder's absolute path
    folder: Path
    revision: str  # the hub's commit, or "sha256:" and a hash of the folder's contents

    @property
    def is_local(self) -> bool:
        return self.name == str(self.folder)

    def json(self, file: str) -> Any:
        """A JSON file of the checkpoint, or an empty mapping where it has none."""
        return read_json(self.folder / file)

    @cached_property
    def config(self) -> Config:
        config = self.json("config.json")
        if not isinstance(config, dict):
            raise SetscError(f"{self.name}: config.json is not a JSON object. Restore it.")
        return config

    @cached_property
    def kind(self) -> str:
        return kind_of(self.config, self.name, (self.folder / "modules.json").is_file())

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
        positions = self.config.get("max_position_embeddings", 512)
        # RoBERTa and its kin count positions from the one after their padding token's id.
        if self.config["model_type"] in ("roberta", "xlm-roberta", "camembert", "mpnet"):
            positions -= self.config.get("pad_token_id", 1) + 1
        stated = self.json("sentence_bert_config.json").get("max_seq_length") or self.json(
            "tokenizer_config.json"
        ).get("model_max_length")
        return int(min(positions, stated or positions))

    @property
    def has_weights(self) -> bool:
        files = weight_files(self.folder)
        return bool(files) and all(file.is_file() for file in files)

    def memory(self, precision: Precision) -> int:
        """About how many bytes the weights take on the device."""
        size = 4 if precision.dtype == "float32" else 2
        if self.family:
            layers = self.shape.layers * self.shape.layer_parameters
            table = self.shape.vocabulary * self.shape.width
        else:
            get = self.config.get
            width = get("hidden_size") or get("d_model") or get("dim") or 0
            depth = (get("num_hidden_layers") or get("n_layers") or 0) + get("decoder_layers", 0)
            layers = 12 * depth * width**2
            table = get("vocab_size", 0) * width
        return int(layers * (1 if precision.has_eight_bits else size) + table * size)


def read_json(path: Path) -> Any:
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SetscError(f"{path} is damaged ({first_line(error)}). Fetch it again.") from None


def weight_files(folder: Path) -> list[Path]:
    """The files that should hold the weights, whether or not every shard is there."""
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            shards = read_json(folder / name).get("weight_map", {}) if ".index" in name else None
            names = [name] if shards is None else sorted(set(shards.values()))
            return [folder / shard for shard in names]
    return []


def fingerprint(folder: Path) -> str:
    # A folder may or may not carry the older tokenizer files beside tokenizer.json.
    has_one = (folder / "tokenizer.json").is_file()
    tokenizer = ["tokenizer.json"] if has_one else [*TOKENIZER_FILES, "merges.txt"]
    names = [*_SETTINGS, *tokenizer, "chat_template.jinja", "1_Pooling/config.json"]
    files = [*weight_files(folder), *(folder / name for name in names)]
    listing = "".join(f"{file.name} {_digest(file)}\n" for file in files if file.is_file())
    return "sha256:" + hashlib.sha256(listing.encode()).hexdigest()


def _digest(file: Path) -> str:
    """A large file's hash is remembered by its place, size and time."""
    stat = file.stat()
    identity = f"{file.resolve()!r} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    note = f"weights-v1/{hashlib.sha256(identity.encode()).hexdigest()}"
    if len(remembered := recall(note)) == 64:
        return remembered
    console = Console(stderr=True)
    slow = stat.st_size >= _WORTH_A_BAR
    if slow:
        log.info("Hashing %s (%s), once.", file.name, size_text(stat.st_size))
    hidden = not (slow and console.is_terminal and log.isEnabledFor(logging.INFO))
    with progress.open(file, "rb", console=console, transient=True, disable=hidden) as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    if stat.st_size >= _WORTH_REMEMBERING:
        remember(note, digest)
    return digest
