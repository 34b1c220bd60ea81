"""System One's questions as things to ask the model, and its probabilities as their answers."""

import json
import re
from typing import Any

import numpy as np

from setsc.labels import fold
from setsc.scoring.prompts import built_in, load_prompt
from setsc.web.asking import VERBATIM, Asked, Asker, one_of
from setsc.web.schemas import Choice, Content, Noul, Score

_TEMPLATES = [
    (re.compile("(.+)".join(map(re.escape, prompt.question.split("{label}"))), re.S), prompt)
    for prompt in map(load_prompt, built_in())
    if prompt.question != "{label}"
]


def as_words(content: Content | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def to_ask(asker: Asker, name: str, question: Noul | Choice | Score) -> list[Asked]:
    instructions = as_words(question.instructions)
    if isinstance(question, Noul):
        return [
            _yes_or_no(asker, name, instructions or as_words((question.criteria or {}).get("true")))
        ]
    if isinstance(question, Choice):
        places = [asker.place_of(option) for option in question.criteria]
        if None not in places:
            return [Asked(place) for place in places]
        options = [as_words(about) or option for option, about in question.criteria.items()]
    else:
        options = list(map(as_words, question.criteria))
    if instructions and asker.service.base.recipe.scorers[0].answers_questions:
        return [Asked(None, f"{instructions} Is the answer: {each}?", VERBATIM) for each in options]
    return [Asked(None, option) for option in options]


def _yes_or_no(asker: Asker, name: str, instructions: str) -> Asked:
    if (place := asker.place_of(instructions or name)) is not None:
        return Asked(place)
    if not instructions:
        return Asked(None, name)
    # A label's name alone is not enough, since the question might be about something else.
    if (place := asker.names.find(name)) is not None:
        label = asker.labels[place]
        if any(fold(words) in fold(instructions) for words in (label.name, label.description)):
            return Asked(place)
    # One of setsc's own questions is put as its template has it for this kind of model.
    for pattern, prompt in _TEMPLATES:
        if found := pattern.fullmatch(instructions):
            return Asked(None, found[1], prompt)
    return Asked(None, instructions, VERBATIM)


def answer(question: Noul | Choice | Score, probabilities: np.ndarray) -> dict[str, Any]:
    if isinstance(question, Noul):
        return {"type": "noul", "noul": float(probabilities[0])}
    chances = one_of(probabilities)
    found: dict[str, Any] = {"type": question.type, "confidence": float(chances.max())}
    if isinstance(question, Choice):
        names = list(question.criteria)
        found["choice"] = names[chances.argmax()]
    else:
        names = list(map(str, range(len(chances))))
        found["score"] = float(chances @ np.arange(len(chances)))
        found["legend"] = dict(zip(names, question.criteria, strict=True))
    return found | {"probabilities": dict(zip(names, chances.tolist(), strict=True))}
