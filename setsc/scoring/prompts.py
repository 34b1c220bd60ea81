"""Prompt templates: the built-in ones in prompts/, a user's file, or a sentence."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

from setsc.data.labels import tidy
from setsc.messages import SetscError, UsageError, explained, suggestion

# A wheel carries the templates inside the package; a checkout keeps them at its top.
_PACKAGE = Path(__file__).parent.parent
_FOLDER = next(f for f in (_PACKAGE / "prompts", _PACKAGE.parent / "prompts") if f.is_dir())

SEARCHED = ("default", "topic", "feeling", "content")


@dataclass(frozen=True)
class Prompt:
    name: str
    about: str
    question: str  # for mask-slot and causal models
    hypothesis: str  # for NLI models
    phrase: str  # for embedding models
    layout: str
    list_layout: str  # for the modes that ask about all labels at once
    reply: str
    chat: bool | None  # A user's prompt may leave that to the model, until a spec takes it.
    answers: tuple[str, str]
    system: str = ""


_WORDINGS = ("hypothesis", "question", "phrase")
OF_THE_LABEL = re.compile("{(label|name|description)}")
_PLACEHOLDERS = {
    "layout": ("{document}", "{question}"),
    "list_layout": ("{document}", "{labels}"),
    "reply": ("{mask}",),
}


def built_in() -> list[str]:
    others = sorted({file.stem for file in _FOLDER.glob("*.toml")} - set(SEARCHED))
    return [*SEARCHED, *others]


def load_prompt(given: str | Prompt = "default") -> Prompt:
    if isinstance(given, Prompt):  # From a profile, whose prompt file may be gone.
        return given
    if given in built_in():
        return _build(given, _read(_FOLDER / f"{given}.toml"))
    if OF_THE_LABEL.search(given) or "{}" in given:
        sentence = tidy(given if OF_THE_LABEL.search(given) else given.replace("{}", "{label}"))
        return _build(given, {"question": sentence})
    if len(given) < 1000 and Path(given).is_file():
        return _build(given, _read(Path(given)))
    raise UsageError(
        f"The prompt {given!r} is no template name or file, and holds no {{label}}."
        f"{suggestion(given, built_in())} `setsc prompts` lists the templates."
    )


def layout_in_a_chat(prompt: Prompt) -> str:
    """The plain layout leaves a chat model free to answer in a sentence."""
    return load_prompt("chat").layout if prompt.layout == load_prompt().layout else prompt.layout


def name_of(prompt: Prompt) -> str | Prompt:
    """What `load_prompt` turns back into this prompt."""
    with suppress(SetscError):
        if load_prompt(prompt.name) in (prompt, replace(prompt, chat=None)):
            return prompt.name
    return prompt


def _read(path: Path) -> dict[str, object]:
    remedy = 'It is TOML in UTF-8, such as: question = "Is this about {label}?"'
    with explained(f"{path} is not a prompt file", remedy, ValueError):
        return tomllib.loads(path.read_text("utf-8-sig"))


def _build(name: str, given: dict[str, object]) -> Prompt:
    keys = [field.name for field in fields(Prompt)]
    if unknown := sorted(given.keys() - set(keys)):
        raise SetscError(f"{name}: unknown key {unknown[0]!r}.{suggestion(unknown[0], keys, 0)}")
    if not given:
        raise SetscError(f'{name} is empty. Write, say: question = "Is this about {{label}}?"')
    # Whichever wording a template has serves the kinds of model that it does not mention.
    wordings = [given[key] for key in _WORDINGS if key in given]
    shared = dict.fromkeys(_WORDINGS, wordings[0]) if wordings else {}
    unsaid = {"about": "", "system": "", "chat": False if name in built_in() else None}
    values = _read(_FOLDER / "default.toml") | unsaid | shared | given | {"name": name}

    for key in sorted((*_WORDINGS, *_PLACEHOLDERS, "system"), key=lambda key: key not in given):
        if not isinstance(text := values[key], str):
            raise SetscError(f"{name}: `{key}` must be text, in quotes.")
        if key in _WORDINGS and not OF_THE_LABEL.search(text):
            raise SetscError(f"{name}: `{key}` must be text that holds {{label}} or {{name}}.")
        if key not in _WORDINGS and (stray := OF_THE_LABEL.search(text)):
            raise SetscError(f"{name}: `{key}` is for all labels. Move {stray[0]} to `question`.")
        for placeholder in _PLACEHOLDERS.get(key, ()):
            if text.count(placeholder) != 1:
                raise SetscError(f"{name}: `{key}` must be text that holds {placeholder} once.")
    if stray := re.search("{(document|question|labels|mask)}", str(values["system"])):
        raise SetscError(f"{name}: {stray[0]} cannot stand in `system`. Take it out.")
    answers = values["answers"]
    words = [word for word in answers if isinstance(word, str)] if isinstance(answers, list) else []
    if len(words) != 2 or words[0] == words[1]:
        raise SetscError(f'{name}: `answers` must be two words, such as [" yes", " no"].')
    if not isinstance(values["chat"], bool | None):
        raise SetscError(f"{name}: `chat` must be true or false.")
    return Prompt(**values | {"answers": tuple(words)})  # type: ignore[arg-type]
