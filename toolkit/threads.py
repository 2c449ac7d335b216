"""Work that must not block its caller, nor keep the interpreter from exiting."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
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

    threading.Thread(target=report, name="rowsight", daemon=True).start()
    return future
