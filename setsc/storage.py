"""Where setsc keeps what it remembers between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    chosen = os.environ.get("SETSC_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("setsc", appauthor=False)
