"""Cleaning: a text without its markup, quoted replies and signature.

What stands below a mail header may be an old reply, or it may be the customer's own message, which
a colleague or a web form has passed on. So it goes only where the text shows that it is a reply.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any

_TAG = re.compile(
    r"</(p|div|span|a|b|i|u|em|strong|li|td|h[1-6]|font|html|body|style)>|<(br|hr|p)\s*/?>"
    r"|<(img|div|p|a|span|html) [^<>]{0,500}=|&(nbsp|quot|#\d+);",
    re.IGNORECASE,
)
_MAY_QUOTE = re.compile(r"wrote:\s*\n\s*>|^>.*\n>|Original Message|^From: .*\n(Sent|Date): ", re.M)
_QUOTED_LINE = re.compile(r">(>|\s|$)")
_FIELD = re.compile(r"[*> ]*[\w-]{1,12} ?:[ *]")
_RULE = re.compile(r"\s*(_{10,}|-{3,}.{0,40}-{3,})\s*")
_FORWARD = re.compile(
    r"^[->\s]{0,20}(begin )?(forwarded message|weitergeleitete|message transféré|mensaje reenviado"
    r"|messaggio inoltrato|doorgestuurd bericht|anfang der weitergeleiteten|début du message r)"
    r"|\A(subject: *)?(fwd?|wg|tr|rv) ?:",
    re.IGNORECASE | re.MULTILINE,
)
# A short note with one of these hands the rest on, and says nothing itself.
_HANDS_ON = re.compile(
    r"\b(fyi|below|forward(ed|ing)|fwd|looping|adding|passing|over to you|one for you|customer"
    r"|(take|handle|pick up|deal with|look at|look into|help with|see) this)\b",
    re.IGNORECASE,
)
_IS_A_REPLY = re.compile(r"(subject: *)?(re|aw|antw|r) ?:", re.IGNORECASE)
_FROM_A_DESK = re.compile(r"\b(support|help(desk)?|no-?reply|service|care|billing|team)\b", re.I)
_STYLED_LETTER = "\U0001d400-\U0001d7ff\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\u24b6-\u24e9\u210e"
_STYLED = re.compile(f"[{_STYLED_LETTER}][{_STYLED_LETTER}\uff01-\uff5e\u3000]*")
_NUMBER = re.compile(r"\s*[-+−]?\d[\d.,]*\s*")
_SIGNATURE_MARK = "-- "

_FEWEST_OWN_WORDS = 4
_LONGEST_NOTE = 30  # words
_LONGEST_SIGNATURE = 10  # lines
_MOST_MAILS_TRIED = 10
_LANGUAGES = ["en", "de", "fr", "es", "it", "nl"]
# The reply parser's patterns slow down on long text, and a reply's own words come first.
_SEARCHED_CHARACTERS = 20_000
_LONGEST_HEADER = 300
_OPENS_NO_TAG = re.compile(r"<(?![^<>]*>|!--)")
# The parser's time grows with the square of the nesting, so it gets this many tags at a time.
_SOME_TAGS = re.compile(r"[^<]*(?:<[^<]*){0,5000}")


@dataclass(frozen=True)
class _Header:
    """The lines that introduce an earlier mail: "On Monday, Ann wrote:", or From: and the rest."""

    lines: range
    has_fields: bool


def needs_cleaning(text: str) -> bool:
    start = text[:_SEARCHED_CHARACTERS]
    if _TAG.search(start):
        return True
    return bool(_MAY_QUOTE.search(start)) and cleaned(start) != start.strip()


def readable(text: str, clean: bool) -> str:
    """A text as a model is given it. A plain one stays exactly as it is."""
    if _NUMBER.fullmatch(text):  # As with -99, it is a code for no answer.
        return ""
    if clean and ("<" in text or "&" in text or "\n" in text):
        own = cleaned(text)
        text = text if own == text.strip() else own
    return in_plain_letters(text)


def in_plain_letters(text: str) -> str:
    """Unicode's bold, italic, circled and full-width letters, which models do not know."""
    if text.isascii():
        return text
    return _STYLED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)


def cleaned(text: str) -> str:
    text = without_markup(text) if _TAG.search(text) else text.strip()
    if "\n" not in text or _FORWARD.search(text[:_SEARCHED_CHARACTERS]):
        return text
    lines = text.split("\n")
    headers = _headers(lines)
    lines = _without_history(lines, headers)
    lines = _without_quoted_lines(lines, headers)
    return "\n".join(_without_signature(lines)).strip() or text


def _headers(lines: list[str]) -> list[_Header]:
    # Only line numbers are taken from the parser, so long lines can be shortened for it.
    start = "\n".join(line[:_LONGEST_HEADER] for line in lines)[:_SEARCHED_CHARACTERS]
    found = []
    for match in _reply_header().finditer(start):
        said = match[0].strip().split("\n")
        first = start.count("\n", 0, match.end() - len(match[0].lstrip()))
        has_fields = any(_FIELD.match(line) or _RULE.fullmatch(line) for line in said)
        found.append(_Header(range(first, first + len(said)), has_fields))
    return found


def _without_history(lines: list[str], headers: list[_Header]) -> list[str]:
    """Up to the first earlier mail that has no `>` marks, if that is surely what was replied to."""
    for header in headers[:_MOST_MAILS_TRIED]:
        above = lines[: header.lines.start]
        below = next(filter(str.strip, lines[header.lines.stop :]), "")
        if _QUOTED_LINE.match(below) and not header.has_fields:
            continue
        if _QUOTED_LINE.match(lines[header.lines.start]):
            continue
        if _count_words(above) < _FEWEST_OWN_WORDS or _hands_on(above):
            continue
        # Outlook writes the same fields above a forwarded mail as above one that is replied to.
        sender = next(filter(_FIELD.match, lines[header.lines.start :]), "")
        if not header.has_fields or _IS_A_REPLY.match(lines[0]) or _FROM_A_DESK.search(sender):
            return above[:-1] if _RULE.fullmatch(above[-1]) else above
    return lines


def _without_quoted_lines(lines: list[str], headers: list[_Header]) -> list[str]:
    """Answers between and below the quotes stay."""
    quoted = {number for number, line in enumerate(lines) if _QUOTED_LINE.match(line)}
    if not quoted:
        return lines
    for header in headers:
        stop = header.lines.stop
        if not header.has_fields and quoted & {stop, stop + 1}:
            quoted.update(header.lines)
    own = [number for number, line in enumerate(lines) if number not in quoted and line.strip()]
    is_all_above = not own or max(own) < min(quoted)
    if is_all_above and (not own or _hands_on([lines[number] for number in own])):
        return lines
    return [line for number, line in enumerate(lines) if number not in quoted]


def _without_signature(lines: list[str]) -> list[str]:
    if _SIGNATURE_MARK not in lines:
        return lines
    mark = lines.index(_SIGNATURE_MARK)
    is_short = sum(bool(line.strip()) for line in lines[mark:]) <= _LONGEST_SIGNATURE
    above = lines[:mark]
    has_mail_below = bool(_headers(lines[mark:]))
    if is_short and not has_mail_below and _count_words(above) >= 2 and not _hands_on(above):
        return above
    return lines


def _hands_on(lines: list[str]) -> bool:
    return _count_words(lines) <= _LONGEST_NOTE and any(map(_HANDS_ON.search, lines))


def _count_words(lines: list[str]) -> int:
    """Of the writer's own, which a mail's fields and quotes are not."""
    own = (line for line in lines if not _QUOTED_LINE.match(line) and not _is_field(line))
    return sum(len(re.findall(r"\w{1,15}", line)) for line in own)


def _is_field(line: str) -> bool:
    return bool(re.match(r"[* ]*(from|to|cc|date|sent|subject):", line, re.IGNORECASE))


@cache
def _reply_header() -> Any:
    from mailparser_reply import EmailReplyParser

    return EmailReplyParser(languages=_LANGUAGES).read("").HEADER_REGEX


def without_markup(html: str) -> str:
    """A line for each block. What a mail program marked as quoted starts with `>`."""
    from selectolax.lexbor import LexborHTMLParser

    lines = []
    for piece in _SOME_TAGS.findall(_OPENS_NO_TAG.sub("&lt;", html)):
        tree = LexborHTMLParser(piece)
        tree.strip_tags(["head", "style", "script", "template"])
        for block in tree.css("p, div, br, li, tr, td, h1, h2, h3, h4, blockquote"):
            block.insert_before("\n")
            block.insert_after("\n")
        while quote := tree.css_first("blockquote[type=cite], .gmail_quote, .yahoo_quoted"):
            quote.replace_with("".join(f"> {line}\n" for line in _lines_of(quote.text())))
        lines += _lines_of(tree.text())
    return "\n".join(lines)


def _lines_of(text: str) -> list[str]:
    """The space after the two dashes is what marks a signature."""
    lines = text.replace("\xa0", " ").split("\n")
    kept = (
        line if line.endswith(_SIGNATURE_MARK) and len(line) < 6 else " ".join(line.split())
        for line in lines
    )
    return list(filter(None, kept))
