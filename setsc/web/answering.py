"""What the page of yes/no questions asks of a sheet. It is never told a question's chance."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from setsc.files.questions import answer_of
from setsc.web.local_page import check_place, sendable
from setsc.workflows.answering import Quiz


class Change(BaseModel):
    was: str
    answer: str


def answering_routes(quiz: Quiz) -> APIRouter:
    routes = APIRouter()

    def progress() -> dict[str, Any]:
        return {"rows": len(quiz.walk), "empty": quiz.open_places}

    @routes.get("/sheet")
    async def sheet() -> Any:
        return {"name": quiz.store.path.name, **progress()}

    @routes.get("/rows/{place}")
    async def row(place: int) -> Any:
        check_place(place, len(quiz.walk))
        prompt = quiz.walk[place]
        return {
            "label": sendable(prompt.label),
            "description": sendable(prompt.description),
            "parts": list(map(sendable, prompt.parts)),
            "number": prompt.number,
            "count": prompt.count,
            "cell": quiz.cell(place),
            "answer": answer_of(quiz.cell(place)),
        }

    @routes.put("/rows/{place}")
    async def save(place: int, change: Change) -> Any:
        check_place(place, len(quiz.walk))
        quiz.save(place, change.answer, change.was)
        return progress()

    return routes
