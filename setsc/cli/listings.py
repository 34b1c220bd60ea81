"""`setsc cache` and `setsc prompts`"""

from contextlib import closing
from typing import Annotated

import typer

from setsc.cli.terminal import out, say
from setsc.scoring.cache import ScoreCache, default_path
from setsc.scoring.prompts import built_in, load_prompt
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


def prompts() -> None:
    """List the prompt templates."""
    for prompt in map(load_prompt, built_in()):
        say(f"{prompt.name}: {prompt.about}", "bold", out)
        say(f"  question    {prompt.question}", console=out)
        say(f"  hypothesis  {prompt.hypothesis}", console=out)
