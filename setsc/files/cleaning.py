"""`--clean`: a text without its markup and quoted replies."""

import re
import warnings
from functools import cache
from typing import Any

_TAG = re.compile(
    r"</(p|div|span|a|b|i|u|em|strong|li|td|h[1-6]|font|html|body|style)>|<(br|hr|p)\s*/?>"
    r"|<(img|div|p|a|span|html) [^<>]{0,500}=|&(nbsp|quot|#\d+);",
    re.IGNORECASE,
)
_QUOTE = re.compile(r"wrote:\s*\n\s*>|^>.*\n>|^-+ ?Original Message|^From: .*\n(Sent|Date): ", re.M)
_BLOCKS = ["p", "div", "br", "li", "tr", "td", "h1", "h2", "h3", "h4", "blockquote"]
_MAIL_QUOTES = "blockquote[type=cite], .gmail_quote, .yahoo_quoted"
_LANGUAGES = ["en", "de", "fr", "es", "it", "nl"]
# The reply parser's patterns slow down on long text, and a reply's own words come first.
_SEARCHED_CHARACTERS, _LONGEST_HEADER = 20_000, 300


def needs_cleaning(text: str) -> bool:
    return bool(_TAG.search(start := text[:_SEARCHED_CHARACTERS]) or _QUOTE.search(start))


def cleaned(text: str) -> str:
    return _without_quotes(_without_markup(text) if _TAG.search(text) else text.strip())


def _without_markup(text: str) -> str:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):
        page = BeautifulSoup(text, "html.parser")
    for hidden in page.select(f"head, style, script, {_MAIL_QUOTES}"):
        hidden.extract()
    for block in page.find_all(_BLOCKS):
        block.insert(0, "\n")
        block.append("\n")
    lines = (" ".join(line.split()) for line in page.get_text().split("\n"))
    return "\n".join(filter(None, lines))


def _without_quotes(text: str) -> str:
    lines = text.split("\n")
    # Only where the reply ends is taken from the parser, so long lines can be shortened for it.
    start = "\n".join(line[:_LONGEST_HEADER] for line in lines)[:_SEARCHED_CHARACTERS]
    if lines[1:] and (header := _reply_header().search(start, 1)):
        lines = lines[: start.count("\n", 0, header.end() - len(header[0].lstrip()))] or lines
    return "\n".join(line for line in lines if not re.match(r">(>|\s|$)", line)).strip() or text


@cache
def _reply_header() -> Any:
    from mailparser_reply import EmailReplyParser

    return EmailReplyParser(languages=_LANGUAGES).read("").HEADER_REGEX
