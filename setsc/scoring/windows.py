"""A long document as overlapping passages, each of which the model can read whole."""

from collections.abc import Sequence

from setsc.scoring.frames import Framer

_SLACK = 4  # A passage tokenised alone can come out a little longer than it was in place.
_OVERLAP = 0.25


def passages(framer: Framer, texts: Sequence[str]) -> list[list[str]]:
    """What the model is given of each text: the text itself, unless the spec asks for windows."""
    if framer.spec.long == "cut":
        return [[text] for text in texts]
    found = zip(texts, windows(framer, texts), strict=True)
    return [[text[a:b].strip() for a, b in its] if its[1:] else [text] for text, its in found]


def windows(framer: Framer, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Where each text's passages start and end."""
    spec = framer.spec
    if spec.kind.embeds:
        room = min(spec.max_tokens, framer.for_label("").room)
        room -= len(framer.tokenizer.encode(spec.prefix))
    else:
        room = framer.common_room
    size = max(1, room - _SLACK)
    step = max(1, round(size * (1 - _OVERLAP)))
    found = []
    for text, encoding in zip(texts, framer.tokenizer.encode_all(texts), strict=True):
        offsets = encoding.offsets
        if len(offsets) <= max(room, 1):
            found.append([(0, len(text))])
            continue
        # The last window is moved back to full size: a short stub would lack context.
        starts = [*range(0, len(offsets) - size, step), len(offsets) - size]
        found.append([(offsets[s][0], offsets[s + size - 1][1]) for s in starts])
    return found
