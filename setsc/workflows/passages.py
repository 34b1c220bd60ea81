"""Where in a long text a person should look first for a label."""

import re
from collections.abc import Sequence

import numpy as np

from setsc.engine.specs import embedder_for
from setsc.profile.recipe import Recipe
from setsc.runtime import Runtime

_LONG = 600  # characters
_SHORTEST_PASSAGE = 200
_MOST_PASSAGES = 20

Span = tuple[int, int]


def likeliest_passages(
    runtime: Runtime, recipe: Recipe, pairs: Sequence[tuple[str, int]]
) -> list[Span]:
    """For each text and label, the part that is most like the label. A short text has none."""
    spans = [_passages(text) for text, _ in pairs]
    if not any(spans):
        return [(0, 0)] * len(pairs)
    embedder = recipe.embedder or embedder_for(recipe.scorers, runtime.settings, runtime.hardware)
    parts = [text[a:b] for (text, _), own in zip(pairs, spans, strict=True) for a, b in own]
    with runtime.runner.progress.task("Finding passages", len(parts)):
        vectors = runtime.runner.vectors(embedder, [*recipe.phrases, *parts], True)
    of_labels, *of_texts = np.split(vectors, np.cumsum([len(recipe.labels), *map(len, spans[:-1])]))
    return [
        own[int(np.argmax(found @ of_labels[label]))] if own else (0, 0)
        for (_, label), own, found in zip(pairs, spans, of_texts, strict=True)
    ]


def _passages(text: str) -> list[Span]:
    """Each ends with a sentence, if one ends before it is twice as long as it need be."""
    if len(text) <= _LONG:
        return []
    size = max(_SHORTEST_PASSAGE, len(text) // _MOST_PASSAGES)
    pattern = rf"\S.{{{size}}}(?:.{{0,{size}}}?[.!?。](?!\w)|\S{{0,40}})|\S.*"
    return [match.span() for match in re.finditer(pattern, text, re.S)]
