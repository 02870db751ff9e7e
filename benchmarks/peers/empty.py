"""A FastAPI endpoint that does nothing: the most that one process of it can serve."""

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Update(BaseModel):
    family: str
    observations: list[float]
    prior: dict[str, dict[str, str | float]]


@app.post("/empty")
async def empty(_: Update) -> dict[str, float]:
    return {}
