"""The benchmarks' provider: prints its address, then answers chat requests on loopback."""

import asyncio
import csv
import json
import random
import re
import socket
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

FAULTS = ("429", "500", "reset", "stall", "bad JSON")


@dataclass
class Provider:
    """`per_minute` is enforced in each second. With a `labels` file, a text gets its label,
    and a token is 4 characters of the request's messages and schema, or of the answer.

    `wrong_in_packs` is the share of rows that get another label from the seventh place on.
    """

    latency: float = 0
    per_minute: int | None = None
    headers: bool = False
    faulty: float = 0
    labels: str | None = None
    wrong_in_packs: float = 0

    def __post_init__(self) -> None:
        self.random = random.Random(0)
        self.counts, self.seconds, self.paid = Counter[str](), Counter[int](), Counter[str]()
        self.first = self.last = 0.0
        self.label_of = {}
        if self.labels:
            with Path(self.labels).open(encoding="utf-8", newline="") as file:
                self.label_of = {row["text"]: row["label"] for row in csv.DictReader(file)}

    async def chat(self, request: web.Request) -> web.Response:
        messages = (body := await request.json())["messages"]
        self.last = time.monotonic()
        self.first = self.first or self.last
        self.counts["requests"] += 1
        self.seconds[second := int(self.last)] += 1
        headers = self.limit_headers(second) if self.headers else {}
        if self.per_minute and self.seconds[second] > self.per_minute / 60:
            self.counts["refused"] += 1
            return refusal(429, headers)
        if self.random.random() < self.faulty:
            return await self.fault(request)
        content = self.answer(messages[1]["content"] if messages[1:] else "")
        await asyncio.sleep(self.latency)
        if not self.labels:
            return completion(content, headers)
        sent = "".join(m["content"] for m in messages) + json.dumps(body.get("response_format"))
        return completion(content, headers, (len(sent) // 4, len(content) // 4))

    def limit_headers(self, second: int) -> dict[str, str]:
        left = max(0, self.per_minute // 60 - self.seconds[second])
        return {
            "x-ratelimit-limit-requests": str(self.per_minute),
            "x-ratelimit-remaining-requests": str(left),
            "x-ratelimit-reset-requests": f"{1000 * (second + 1 - self.last):.0f}ms",
        }

    def answer(self, question: str) -> str:
        if not (data := re.search("<data>(.*)</data>", question, re.DOTALL)):
            return '{"name": "Jason", "age": 25}'  # Curator's test of structured output
        if isinstance(row := json.loads(data[1]), list):
            return json.dumps({"answers": [self.packed(**entry) for entry in row]})
        text = row["text"]
        if self.labels:
            return json.dumps({"label": self.label_of[text]})
        self.paid[mark := text.partition(" ")[0]] += 1
        return json.dumps({"sentiment_label": "neutral", "negativity_score": 0.5, "summary": mark})

    def packed(self, id: int, row: dict[str, str]) -> dict[str, object]:
        label = self.label_of[row["text"]]
        if id >= 7 and self.random.random() < self.wrong_in_packs:
            label = next(other for other in self.label_of.values() if other != label)
        return {"id": id, "answer": {"label": label}}

    async def fault(self, request: web.Request) -> web.Response:
        self.counts["faults"] += 1
        match self.random.choice(FAULTS):
            case "reset":
                request.transport.abort()
            case "stall":
                await asyncio.sleep(3600)
            case "bad JSON":
                return completion('{"sentiment_label": "neu', {})
            case "429":
                return refusal(429, {})
        return refusal(500, {})

    async def stats(self, request: web.Request) -> web.Response:
        paid = {"paid": len(self.paid), "paid_twice": self.paid.total() - len(self.paid)}
        counts = {name: self.counts[name] for name in ("requests", "refused", "faults")}
        return web.json_response(counts | paid | {"seconds": self.last - self.first})


def completion(
    content: str, headers: dict[str, str], tokens: tuple[int, int] = (900, 25)
) -> web.Response:
    message = {"role": "assistant", "content": content}
    body = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": tokens[0],
            "completion_tokens": tokens[1],
            "total_tokens": sum(tokens),
        },
    }
    return web.json_response(body, headers=headers)


def refusal(status: int, headers: dict[str, str]) -> web.Response:
    code = "rate_limit_exceeded" if status == 429 else "server_error"
    error = {"message": "Try again later.", "code": code}
    return web.json_response({"error": error}, status=status, headers=headers)


if __name__ == "__main__":
    provider, app = Provider(**json.loads(sys.argv[1])), web.Application()
    app.router.add_post("/v1/chat/completions", provider.chat)
    app.router.add_get("/v1/stats", provider.stats)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)
