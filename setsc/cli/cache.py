"""`setsc cache`"""

from contextlib import closing
from typing import Annotated

import typer

from setsc.cli.terminal import out, say
from setsc.jobs.cache import ScoreCache, default_path
from setsc.wording import counted, size_text


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every stored score.")] = False,
) -> None:
    """Show the size of the score cache, or clear it."""
    with closing(ScoreCache(default_path())) as store:
        if clear:
            store.clear()
            say("Cleared.", console=out)
        held = store.contents()
    say(f"{store.path}: {size_text(held.bytes)}", console=out)
    stored = f"{counted(held.pairs, 'pair')} and {counted(held.embeddings, 'embedding')}"
    say(f"{stored}, from {counted(held.scorers, 'scorer')}.", console=out)
