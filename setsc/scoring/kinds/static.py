"""A static student, which holds all that it needs and knows only the labels that it was taught."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from setsc.models.static.table import Table
from setsc.scoring.scorer import Span, Workload
from setsc.scoring.spec import ScorerSpec


@dataclass(frozen=True)
class Static(ScorerSpec):
    """Its `model` is the embedder from which the table came, and is never run."""

    kind = "static"
    always_shares_document = True
    block_scale = 16

    table: Table = field(kw_only=True)

    @property
    def wording(self) -> str:
        return "none, since a static student reads only the document"

    def key_parts(self) -> list[object]:
        return []  # A lookup is quicker than the cache, so nothing is stored under its key.

    def prompts_to_try(self, usual: str | None) -> list[str]:
        return []

    def backend(self) -> "_Backend":
        return _Backend(self.table)


@dataclass(frozen=True)
class _Backend:
    table: Table
    is_ready = True

    @property
    def memory(self) -> int:
        return self.table.features.nbytes

    def download_size(self) -> int:
        return 0

    def download(self) -> None:
        pass

    def fingerprint(self) -> None:
        return None

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        return [[(0, len(text))] for text in texts]

    def characters_read(self, text: str, labels: Sequence[str]) -> int:
        splitter = self.table.splitter
        offsets = splitter.offsets(text)
        return offsets[splitter.most - 1][1] if len(offsets) > splitter.most else len(text)

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        pieces = self.table.splitter.split(texts)
        return Workload(len(texts) * len(labels), int(pieces.lengths.sum()), int(pieces.cut.sum()))

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.table.splitter.spelled(text)
