"""Curator on the same messages, with validation and its cache. Prints its CPU seconds."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Literal

import litellm
import pydantic
from bespokelabs import curator

# Or tiktoken would download what litellm already holds.
os.environ["TIKTOKEN_CACHE_DIR"] = str(
    Path(litellm.__file__).parent / "litellm_core_utils" / "tokenizers"
)


class Answer(pydantic.BaseModel):
    sentiment_label: Literal["positive", "neutral", "negative"]
    negativity_score: float = pydantic.Field(ge=0, le=1)
    summary: str = pydantic.Field(max_length=240)


class Judge(curator.LLM):
    response_format = Answer

    def prompt(self, row: dict) -> list[dict]:
        return row["messages"]

    def parse(self, row: dict, answer: Answer) -> dict:
        return answer.model_dump()


if __name__ == "__main__":
    job = json.load(sys.stdin)
    unlimited = {"max_requests_per_minute": 10**7, "max_tokens_per_minute": 10**12}
    backend = {"base_url": job["url"], "api_key": "none", "max_concurrent_requests": 64}
    judge = Judge("gpt-4o-mini", backend="openai", backend_params=backend | unlimited)
    start = time.process_time()
    answers = judge([{"messages": messages} for messages in job["questions"]]).dataset
    assert len(answers) == len(job["questions"])
    print(time.process_time() - start)
