"""A document's result, as a JSON object or as its own row with columns added."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setsc.errors import UsageError
from setsc.files.layout import Layout
from setsc.files.read.documents import Document, Survey
from setsc.files.write.writers import JSON_FORMATS, format_of, open_writer


@dataclass(frozen=True)
class Prediction:
    labels: list[str]  # from most to least probable
    probabilities: dict[str, float]
    scores: dict[str, float | None]
    truncated: bool = False
    passages: dict[str, str] = field(default_factory=dict)
    risk: float | None = None  # the expected number of wrong decisions
    known: frozenset[str] = frozenset()  # the labels that the user decided
    error: str | None = None  # why some of its pairs have no score

    @property
    def corrected(self) -> bool:
        return bool(self.known)


@dataclass(frozen=True)
class Extras:
    """Which of the optional fields an output has."""

    scores: bool = False
    passages: bool = False
    risk: bool = False
    corrected: bool = False


Write = Callable[[Document, Prediction], None]


def as_object(document: Document, prediction: Prediction, extras: Extras) -> dict[str, Any]:
    record: dict[str, Any] = {
        "id": document.id,
        "labels": prediction.labels,
        "probabilities": prediction.probabilities,
    }
    for key in ("scores", "risk", "corrected"):
        record |= {key: getattr(prediction, key)} if getattr(extras, key) else {}
    notes = {
        "truncated": prediction.truncated,
        "passages": prediction.passages,
        "error": document.error,
    }
    return record | {key: note for key, note in notes.items() if note}


@contextmanager
def prediction_file(
    path: Path, survey: Survey, names: Sequence[str], extras: Extras, layout: Layout | None = None
) -> Iterator[Write]:
    """Given a `layout`, the output is that file with our columns added."""
    kind = format_of(path)
    if kind in JSON_FORMATS:
        with open_writer(path, {}) as writer:
            yield lambda document, found: writer.write(as_object(document, found, extras))
        return

    added: dict[str, Any] = {"predicted_labels": {list[str]}}
    added |= {f"p_{name}": {float} for name in names}
    added |= {f"score_{name}": {float} for name in names if extras.scores}
    added |= {f"passage_{name}": {str} for name in names if extras.passages}
    added |= {"risk": {float}} if extras.risk else {}
    added |= {"corrected": {bool}} if extras.corrected else {}
    added |= {"truncated": {bool}, "error": {str}}
    types = dict(survey.types)
    headers = {}
    taken = {name.casefold() for name in types}
    for key, seen in added.items():
        header = key
        while header.casefold() in taken:
            header = f"setsc_{header}"
        headers[key] = header
        types[header] = seen
    if kind == ".xlsx":
        from setsc.files.write.workbooks import MAX_COLUMNS, MAX_ROWS

        if (survey.documents or 0) >= MAX_ROWS or len(types) > MAX_COLUMNS:
            raise UsageError(
                f"{path}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this "
                "job has more. Write .csv or .parquet."
            )

    def cells(found: Prediction, error: str | None) -> dict[str, Any]:
        values: dict[str, Any] = vars(found) | {"corrected": found.corrected, "error": error}
        values["predicted_labels"] = found.labels if kind == ".parquet" else "; ".join(found.labels)
        values |= {f"p_{name}": p for name, p in found.probabilities.items()}
        values |= {f"score_{name}": score for name, score in found.scores.items()}
        values |= {f"passage_{name}": text for name, text in found.passages.items()}
        return {header: values.get(key) for key, header in headers.items()}

    if layout:
        from setsc.files.write.same_format import extended

        with extended(layout, path, list(headers.values())) as add:
            yield lambda document, found: add(
                document.line, list(cells(found, document.error).values())
            )
        return
    with open_writer(path, types, survey.text_columns) as writer:
        yield lambda document, found: writer.write(document.cells | cells(found, document.error))
