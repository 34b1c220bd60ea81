"""Where setsc keeps what it remembers between runs, and how sizes are shown."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    chosen = os.environ.get("SETSC_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("setsc", appauthor=False)


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"
