"""Runs work on background threads, and reads how long a server asks a client to wait."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def in_thread(work: Callable[..., _Value], *arguments: Any) -> Future[_Value]:
    """Start `work(*arguments)` on a new daemon thread, and return a `Future` for its result.

    A thread pool is not used, because Python would wait for its threads before it exits.
    """
    future: Future[_Value] = Future()
    future.set_running_or_notify_cancel()

    def report() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[report], name="rowsight", daemon=True).start()
    return future


async def off_loop(work: Callable[..., _Value], *arguments: Any) -> _Value:
    """Call `work(*arguments)` on another thread, and await its result.

    The event loop stays free meanwhile, so a run can be paused or cancelled during slow work.
    """
    return await asyncio.wrap_future(in_thread(work, *arguments))


def retry_after(headers: Mapping[str, str]) -> float:
    """Return how many seconds a response's Retry-After header asks the client to wait.

    The header may hold a number or a date. If it is missing or cannot be read, this returns 0.
    """
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
