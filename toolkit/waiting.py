"""Waiting: for work on another thread, and for as long as a server asks."""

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
    """Call `work` on a daemon thread; an executor's threads would be waited for at exit."""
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
    """Slow work, during which a run can still be paused or cancelled."""
    return await asyncio.wrap_future(in_thread(work, *arguments))


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date; else 0."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
