"""A long document as overlapping passages, each of which the model can read whole."""

from collections.abc import Sequence

from setsc.scoring.frames import Framer

# Fixed, not measured from the labels, so that adding a label does not move the windows.
_ROOM_FOR_THE_QUESTION = 64
_SLACK = 4  # A passage tokenised alone can come out a little longer than it was in place.
_OVERLAP = 0.25


def passages(framer: Framer, texts: Sequence[str]) -> list[list[str]]:
    """What the model is given of each text: the text itself, unless the spec asks for windows."""
    spec, context = framer.spec, framer.checkpoint.context
    if spec.long == "cut":
        return [[text] for text in texts]
    if spec.kind == "embedding":
        room = min(spec.max_tokens, framer.for_label("").room)
        room -= len(framer.tokenizer.encode(spec.prefix))
    else:
        room = min(spec.max_tokens, max(context - _ROOM_FOR_THE_QUESTION, context // 2))
    size = max(1, room - _SLACK)
    step = max(1, round(size * (1 - _OVERLAP)))
    found = []
    for text, encoding in zip(texts, framer.tokenizer.encode_all(texts), strict=True):
        offsets = encoding.offsets
        if len(offsets) <= max(room, 1):
            found.append([text])
            continue
        # The last window is moved back to full size: a short stub would lack context.
        starts = [*range(0, len(offsets) - size, step), len(offsets) - size]
        found.append([text[offsets[s][0] : offsets[s + size - 1][1]].strip() for s in starts])
    return found
