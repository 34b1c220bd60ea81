"""What the labelling page asks of a sheet."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from setsc.calibration.thresholds import FEW_POSITIVES
from setsc.labels import lineages
from setsc.web.local_page import check_place, sendable
from setsc.wording import excerpt
from setsc.workflows.label import UNSURE, Session

_LISTED_CHARACTERS = 80


class Change(BaseModel):
    was: str
    labels: list[int] = []
    unsure: bool = False
    dropped: list[str] = []  # of the row's names that are not among the labels
    restore: str | None = None  # the cell's earlier text, to undo an answer


def labelling_routes(session: Session) -> APIRouter:
    routes = APIRouter()

    @routes.get("/sheet")
    async def sheet() -> Any:
        labels = [
            {
                "name": label.name,
                "description": label.description,
                "group": label.group,
                "lineage": line,
            }
            for label, line in zip(session.labels, lineages(session.labels), strict=True)
        ]
        return {
            "name": session.store.path.name,
            "labels": labels,
            "no_label": session.names.no_label,
            "few": FEW_POSITIVES,
            **_progress(session),
        }

    @routes.get("/answered")
    async def answered() -> Any:
        return [
            {
                "place": place,
                "cell": cell,
                "text": excerpt(_text(session, place), _LISTED_CHARACTERS),
            }
            for place in range(len(session.walk))
            if (cell := session.cell(place))
        ]

    @routes.get("/rows/{place}")
    async def row(place: int) -> Any:
        check_place(place, len(session.walk))
        document = session.store.documents[session.walk[place]]
        answer = session.answer(place)
        return {
            "text": _text(session, place),
            "where": document.where,
            "cell": session.cell(place),
            "opinions": session.disputes.get(document.line, {}),
            "resembled": list(map(session.resembled_by, answer.strays)),
            **asdict(answer),
        }

    @routes.put("/rows/{place}")
    async def save(place: int, change: Change) -> Any:
        check_place(place, len(session.walk))
        for label in change.labels:
            check_place(label, len(session.labels))
        if change.restore is not None:
            cell = change.restore
        elif change.unsure:
            cell = UNSURE
        else:
            cell = session.spelling(place, change.labels, change.dropped)
        session.save(place, cell, change.was)
        return {"cell": cell, **_progress(session)}

    return routes


def _text(session: Session, place: int) -> str:
    return sendable(session.store.documents[session.walk[place]].text)


def _progress(session: Session) -> dict[str, Any]:
    return {"rows": len(session.walk), "empty": session.open_places, "counts": session.counts}
