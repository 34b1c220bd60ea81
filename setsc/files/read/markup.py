"""The text of a piece of HTML. It builds no tree, so deep nesting costs no more than its length."""

import re
from html.parser import HTMLParser

_BLOCKS = {"p", "div", "br", "li", "tr", "td", "h1", "h2", "h3", "h4", "blockquote"}
_HIDDEN = {"head", "style", "script", "template"}
_QUOTED = re.compile(r"\b(gmail_quote|yahoo_quoted)\b")
# Python's parser would search the rest of the text anew for the end of each unclosed one of these.
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_OPENS_NO_TAG = re.compile(r"<(?![^<>]*>)")


def without_markup(html: str) -> str:
    """A line for each block. What a mail program marked as quoted starts with `>`."""
    parser = _Lines()
    parser.feed(_OPENS_NO_TAG.sub("&lt;", _COMMENT.sub("", html)))
    parser.close()
    return "\n".join(parser.lines)


class _Lines(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._pieces: list[str] = []
        self._hidden = _Element()
        self._quote = _Element()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _BLOCKS:
            self._end_line()
        if tag == "body":  # A head need not be closed.
            self._hidden = _Element()
        self._hidden.opens(tag, tag in _HIDDEN)
        self._quote.opens(tag, _is_quote(tag, dict(attrs)))

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._end_line()
        self._hidden.closes(tag)
        self._quote.closes(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden.depth:
            return
        first, *more = data.split("\n")
        self._pieces.append(first)
        for piece in more:
            self._end_line()
            self._pieces.append(piece)

    def close(self) -> None:
        super().close()
        self._end_line()

    def _end_line(self) -> None:
        whole = "".join(self._pieces).replace("\xa0", " ")
        self._pieces = []
        # The space after the two dashes is what marks a signature.
        line = whole if whole == "-- " else " ".join(whole.split())
        if line:
            self.lines.append(f"> {line}" if self._quote.depth else line)


class _Element:
    """Follows one element to its end, through any of the same name inside it."""

    def __init__(self) -> None:
        self.tag = ""
        self.depth = 0

    def opens(self, tag: str, is_wanted: bool) -> None:
        if is_wanted and not self.depth:
            self.tag = tag
            self.depth = 1
        elif self.depth and tag == self.tag:
            self.depth += 1

    def closes(self, tag: str) -> None:
        if self.depth and tag == self.tag:
            self.depth -= 1


def _is_quote(tag: str, attributes: dict[str, str | None]) -> bool:
    is_cited = tag == "blockquote" and attributes.get("type") == "cite"
    return is_cited or bool(_QUOTED.search(attributes.get("class") or ""))
