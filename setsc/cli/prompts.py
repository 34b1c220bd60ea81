"""`setsc prompts`"""

from setsc.cli.terminal import out, say
from setsc.scoring.prompts import built_in, load_prompt


def prompts() -> None:
    """List the prompt templates."""
    for prompt in map(load_prompt, built_in()):
        say(f"{prompt.name}: {prompt.about}", "bold", out)
        say(f"  question    {prompt.question}", console=out)
        say(f"  hypothesis  {prompt.hypothesis}", console=out)
