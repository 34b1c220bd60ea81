"""A static student, which holds all that it needs and knows only the labels that it was taught."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from setsc.models.static import StaticTable
from setsc.scoring.spec import Backend, ScorerSpec, Workload


@dataclass(frozen=True)
class Static(ScorerSpec):
    """Its `model` is the embedder from which the table came, and is never run."""

    kind = "static"
    always_shares_document = True
    is_lookup = True

    table: StaticTable = field(kw_only=True)

    @property
    def wording(self) -> str:
        return "none, since a static student reads only the document"

    def backend(self) -> "_StaticBackend":
        return _StaticBackend(self.table)


@dataclass(frozen=True)
class _StaticBackend(Backend):
    table: StaticTable

    @property
    def memory(self) -> int:
        return self.table.features.nbytes

    def characters_read(self, text: str, labels: Sequence[str]) -> int:
        splitter = self.table.splitter
        offsets = splitter.offsets(text)
        return offsets[splitter.most - 1][1] if len(offsets) > splitter.most else len(text)

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        pieces = self.table.splitter.split(texts)
        return Workload(len(texts) * len(labels), int(pieces.lengths.sum()), int(pieces.cut.sum()))

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.table.splitter.spelled(text)
