"""Users' text made safe to show: nothing in it can move the cursor or reorder the line."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text on one line, with each control character spelled out."""
    line = re.sub(r"[\t\n\r\u2028\u2029]+", " ", text)
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], line)
