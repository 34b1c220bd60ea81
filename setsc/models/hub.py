"""From an alias, hub id or folder to a checkpoint. Weights are fetched last, and only on demand."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import huggingface_hub

from setsc.messages import SetscError, first_line, log, size_text, suggestion
from setsc.models.checkpoint import ADAPTER, TOKENIZER_FILES, WEIGHT_FILES, Checkpoint, weight_files
from setsc.models.families import FAMILIES
from setsc.storage import note_on, recall, remember

_ENGLISH = {
    "deberta": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    "bart-mnli": "facebook/bart-large-mnli",
    "modernbert": "answerdotai/ModernBERT-base",
    "roberta": "FacebookAI/roberta-base",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "e5": "intfloat/e5-small-v2",
    "e5-base": "intfloat/e5-base-v2",
}
ALIASES = {
    **{alias: name for family in FAMILIES.values() for alias, name in family.aliases.items()},
    **_ENGLISH,
    "diffusion-gemma": "google/diffusiongemma-26B-A4B-it",
    "gpt2": "openai-community/gpt2",
    "mdeberta": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
    "multilingual-minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_BY_NAME = {hub_id.split("/")[1].lower(): hub_id for hub_id in ALIASES.values()} | ALIASES
_SMALL_FILE = re.compile(r"(\d_\w+/)?[^/]+\.(json|txt|jinja|model)")
_WORTH_REMEMBERING = 32 << 20
_WORTH_A_NOTICE = 1 << 30
_SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "modules.json")


def full_name(name: str) -> str:
    return _BY_NAME.get(name.lower(), name)


def is_english_only(name: str) -> bool:
    """As far as its name tells, which a copy in a folder usually keeps."""
    parts = re.split(r"[/\\]|--", name.lower())
    return any(ALIASES[alias].split("/")[1].lower() in parts for alias in (*_ENGLISH, "smollm2"))


def find(name: str, revision: str | None = None) -> Checkpoint:
    """Locate a model and check that it is supported, without fetching its weights."""
    folder = Path(name).expanduser()
    if folder.is_dir() and (name.lower() not in _BY_NAME or (folder / "config.json").exists()):
        return _in_folder(folder.resolve())
    hub_id, _, asked = name.partition("@")
    hub_id = full_name(hub_id)
    if folder.exists() and hub_id == name:
        raise SetscError(f"{name} is a file. Give --model the folder that holds config.json.")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", hub_id):
        raise SetscError(
            f"Unknown model {name!r}: it is no folder, alias or hub id (owner/name)."
            f"{suggestion(name, ALIASES)} The aliases are {', '.join(ALIASES)}."
        )
    return _on_hub(hub_id, asked or revision)


def _base_of(adapter: Checkpoint) -> Checkpoint:
    """The model to which it is added."""
    folder = adapter.folder
    if any(not file.name.startswith("adapter") for file in weight_files(folder)):
        raise SetscError(f"{folder} holds both a model and an adapter. Give each its own folder.")
    settings = adapter.json(ADAPTER)
    name = str(settings.get("base_model_name_or_path"))
    if (Path(name) / ADAPTER).exists():
        raise SetscError(f"{folder / ADAPTER} names an adapter as its base. Name the model there.")
    try:
        base = find(name, settings.get("revision"))
    except SetscError as error:
        where = f"base_model_name_or_path in {folder / ADAPTER}"
        fault = "The adapter's base model cannot be used."
        raise SetscError(f"{fault} Check {where}. {error}") from None
    if not find_spec("peft"):
        raise SetscError(f"{folder} is a LoRA adapter, which needs peft. Run: pip install peft")
    return base


def _in_folder(folder: Path) -> Checkpoint:
    found = Checkpoint(str(folder), folder, "")
    base = _base_of(found) if (folder / ADAPTER).is_file() else None
    if not base and not (folder / "config.json").is_file():
        raise SetscError(f"{folder} has no config.json. Give --model the folder that holds it.")
    _ = replace(found, base=base).kind  # Refuse it before hashing gigabytes.
    return replace(found, revision=fingerprint(folder, base), base=base)


@cache
def _on_hub(hub_id: str, revision: str | None) -> Checkpoint:
    cached = huggingface_hub.try_to_load_from_cache(hub_id, "config.json", revision=revision)
    here = _snapshot(hub_id, cached) if isinstance(cached, str) and revision != "main" else None
    usable = here and here.has_weights and here.has_tokenizer
    # Another tool may have fetched an embedding model without the file that marks it as one.
    if here and usable and ((here.folder / "modules.json").exists() or not _may_embed(here)):
        return here
    revision = here.revision if here else revision
    try:
        with _explained(hub_id):
            files = _listing(hub_id, revision)
            if ADAPTER in files and "config.json" not in files:
                raise SetscError(
                    f"{hub_id} is an adapter. Give --model its folder, after: hf download {hub_id} "
                    "--local-dir FOLDER"
                )
            if "config.json" not in files:
                raise SetscError(f"{hub_id} has no config.json, so it is no model for setsc.")
            config = huggingface_hub.hf_hub_download(hub_id, "config.json", revision=revision)
            found = _snapshot(hub_id, config)
            if "modules.json" not in files:
                _ = found.kind
            for file in filter(_SMALL_FILE.fullmatch, files):
                huggingface_hub.hf_hub_download(hub_id, file, revision=found.revision)
    except SetscError:
        if here and usable:
            return here
        raise
    return found


def _may_embed(checkpoint: Checkpoint) -> bool:
    architecture = str(checkpoint.config.get("architectures"))
    others = ["SequenceClassification", "LMHead"]
    others += [family.architecture for family in FAMILIES.values()]
    return not any(name in architecture for name in others)


def _snapshot(hub_id: str, config: str) -> Checkpoint:
    folder = Path(config).parent
    return Checkpoint(hub_id, folder, folder.name)


@cache
def _listing(hub_id: str, revision: str | None) -> dict[str, int | None]:
    info = huggingface_hub.model_info(hub_id, revision=revision, files_metadata=True, timeout=20)
    return {file.rfilename: file.size for file in info.siblings or ()}


def missing_weights(checkpoint: Checkpoint) -> dict[str, int]:
    """The weight files still to be downloaded, with their sizes."""
    if checkpoint.base:
        return missing_weights(checkpoint.base)
    if checkpoint.has_weights or checkpoint.is_local:
        return {}
    name = checkpoint.name
    revision = checkpoint.revision
    with _explained(name):
        sizes = _listing(name, revision)
        first = next((file for file in WEIGHT_FILES if file in sizes), None)
        if first is None:
            raise SetscError(f"{name} has no weights in a form that setsc reads.")
        shards = checkpoint.json(first).get("weight_map", {}).values() if ".index" in first else []
        return {
            file: sizes.get(file)
            or huggingface_hub.get_hf_file_metadata(
                huggingface_hub.hf_hub_url(name, file, revision=revision)
            ).size
            or 0
            for file in sorted(set(shards)) or [first]
            if not (checkpoint.folder / file).is_file()
        }


def fetch_weights(checkpoint: Checkpoint) -> None:
    if checkpoint.base:
        fetch_weights(checkpoint.base)
    if missing := missing_weights(checkpoint):
        log.info(f"Downloading {checkpoint.name} ({size_text(sum(missing.values()))}), once.")
        with _explained(checkpoint.name):
            for file in missing:
                huggingface_hub.hf_hub_download(checkpoint.name, file, revision=checkpoint.revision)
    if not checkpoint.has_weights:
        absent = [file.name for file in weight_files(checkpoint.folder) if not file.is_file()]
        fault = f"{checkpoint.name} lacks {absent[0] if absent else 'model.safetensors'}."
        raise SetscError(f"{fault} Copy or download the whole model again.")


@contextmanager
def _explained(hub_id: str) -> Iterator[None]:
    try:
        yield
    except SetscError:
        raise
    except huggingface_hub.errors.GatedRepoError:
        remedy = "Accept its terms on huggingface.co, then run `hf auth login`."
        raise SetscError(f"{hub_id} is gated. {remedy}") from None
    except Exception as error:  # The hub client's transport, and so its errors, vary by release.
        response: Any = getattr(error, "response", None)
        if getattr(response, "status_code", None) in (401, 403, 404):
            raise SetscError(
                f"Unknown model {hub_id!r}: it is no folder, and the hub does not offer it. "
                "Check the spelling and revision, or run `hf auth login` if it is private."
            ) from None
        raise SetscError(
            f"Could not download {hub_id} ({first_line(error)}). Check the connection and disk "
            "space and run again, or give --model a local folder."
        ) from None


def fingerprint(folder: Path, base: Checkpoint | None = None) -> str:
    # A folder may or may not carry the older tokenizer files beside tokenizer.json.
    has_one = (folder / "tokenizer.json").is_file()
    tokenizer = ["tokenizer.json"] if has_one else [*TOKENIZER_FILES, "merges.txt"]
    names = [*_SETTINGS, *tokenizer, "chat_template.jinja", "1_Pooling/config.json", ADAPTER]
    files = [*weight_files(folder), *(folder / name for name in names)]
    listing = "".join(f"{file.name} {_digest(file)}\n" for file in files if file.is_file())
    listing += base.revision if base else ""
    return "sha256:" + hashlib.sha256(listing.encode()).hexdigest()


def _digest(file: Path) -> str:
    """A large file's hash is remembered by its place, size and time."""
    stat = file.stat()
    identity = f"{file.resolve()!r} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    note = note_on("weights-v1", identity)
    if len(remembered := recall(note)) == 64:
        return remembered
    if stat.st_size >= _WORTH_A_NOTICE:
        log.info(f"Hashing {file.name} ({size_text(stat.st_size)}), once.")
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if stat.st_size >= _WORTH_REMEMBERING:
        remember(note, digest)
    return digest
