"""An image service that learns where to send each prompt. Run refit.sh beside it each night.

    ATLAS_URL=... BRUSH_URL=... uvicorn service:app --workers 4

Each provider is taken to have OpenAI's API for images, and gvss.toml to have [[cells]].
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

import gvss

URLS = {"atlas@1": os.environ["ATLAS_URL"], "brush@2": os.environ["BRUSH_URL"]}
PRICES = {"atlas@1": 0.04, "brush@2": 0.06}

router = gvss.Router(log="logs", policy="policy.json", providers=URLS, config="gvss.toml")
client = httpx.AsyncClient(timeout=60)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    with router:
        async with client:
            yield


app = FastAPI(lifespan=lifespan)


class Order(BaseModel):
    prompt: str
    user: str | None = None


class Rating(BaseModel):
    liked: bool


@app.post("/images")
async def generate(order: Order) -> dict[str, Any]:
    choice = None
    for _ in URLS:
        attempt = router.attempt(prompt=order.prompt, user_id=order.user, retry_of=choice)
        with suppress(httpx.HTTPError, gvss.NoProviderError), attempt as choice:
            reply = await client.post(
                f"{URLS[choice.name]}/images/generations", json={"prompt": order.prompt}
            )
            images = reply.raise_for_status().json()["data"]
            router.record(choice, cost=PRICES[choice.name])
            return {"id": choice.id, "images": images}
    raise HTTPException(502, "Every provider failed.")


@app.post("/images/{image_id}/rating", status_code=204)
async def rate(image_id: str, rating: Rating) -> None:
    try:
        router.feedback(image_id, reward=rating.liked, evaluator="thumbs")
    except gvss.UsageError:
        raise HTTPException(404, "That is not the id of an image.") from None


@app.get("/health")
async def health() -> gvss.RouterStatus:
    return router.status()
