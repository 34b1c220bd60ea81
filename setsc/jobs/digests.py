"""Short hashes by which a text is known again, in another file or in a profile."""

from setsc.files.read.documents import Document
from setsc.jobs.cache import digest

_COMPARED_CHARACTERS = 30_000  # A sheet's cell holds little more.


def text_digest(text: str) -> str:
    return digest(" ".join(text.split())).hex()[:12]


def sheet_key(document: Document) -> str:
    """Equal for a document in the corpus and its row in a sheet, whose ids may be row numbers."""
    return text_digest(document.text[:_COMPARED_CHARACTERS])
