"""A hash of everything in a model's folder that decides a score."""

import hashlib
import logging
from pathlib import Path

from rich import progress
from rich.console import Console

from setsc.models.checkpoint import TOKENIZER_FILES, weight_files
from setsc.storage import recall, remember
from setsc.wording import size_text

log = logging.getLogger(__name__)

_SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "modules.json")
_WORTH_REMEMBERING = 32 << 20
_WORTH_A_BAR = 1 << 30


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
