"""Three controls that talk to the kernel in messages, and keep nothing in widget state.

State can be saved into the notebook, so it is no place for a key or a file. And one message
above 10 MiB drops Jupyter's websocket without a word, so files travel in pieces.
"""

import filecmp
import shutil
import tempfile
from collections.abc import Callable
from importlib.resources import files
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget
import traitlets

from toolkit.config import explain
from toolkit.errors import ToolkitError
from toolkit.files import atomic_write, project, shown
from toolkit.tables import limits
from toolkit.ui.step import Notice, Task

Message = dict[str, Any]


class _Control(anywidget.AnyWidget):
    _esm = files("toolkit.ui").joinpath("browser.js").read_text(encoding="utf-8")
    kind = traitlets.Unicode().tag(sync=True)
    description = traitlets.Unicode().tag(sync=True)

    def __init__(self, notice: Notice, description: str) -> None:
        super().__init__(kind=type(self).__name__, description=description)
        self._notice = notice
        self.on_msg(self._handle)

    def receive(self, message: Message, buffers: list[bytes]) -> None:
        raise NotImplementedError

    def _handle(self, _: object, message: Message, buffers: list[bytes]) -> None:
        with self._notice.acting():
            self._notice.clear()
            self.receive(message, buffers)


class Secret(_Control):
    """A password box. Its text lives in `key`, in the kernel's memory only."""

    held = traitlets.Bool().tag(sync=True)

    def __init__(self, notice: Notice, description: str, changed: Callable[[], object]) -> None:
        super().__init__(notice, description)
        self.key, self._changed = "", changed

    def receive(self, message: Message, buffers: list[bytes]) -> None:
        self.key, self.held = message["key"], bool(message["key"])
        self._changed()

    def forget(self) -> None:
        self.key, self.held = "", False
        self.send({"forget": True})


class Upload(_Control):
    """Copies a file from the user's computer into `uploads`, and gives its path to `arrived`."""

    def __init__(self, notice: Notice, description: str, arrived: Callable[[Path], object]) -> None:
        super().__init__(notice, description)
        self._arrived = arrived
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def receive(self, message: Message, buffers: list[bytes]) -> None:
        name, size = PureWindowsPath(message["name"]).name, message["size"]
        try:
            if message["offset"] == 0:
                limits.check_file_size(size)
            received = self._append(message["offset"], b"".join(buffers))
            path = self._keep(name) if received >= size else None
        except (ToolkitError, OSError) as error:
            self.send({"id": message["id"], "received": None})
            raise ToolkitError(f"Cannot upload {name}: {explain(error)}") from error
        self.send({"id": message["id"], "received": received})
        if path:
            self._arrived(path)

    @property
    def _draft(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="rowsight-")
        return Path(self._scratch.name, "upload")

    def _append(self, offset: int, piece: bytes) -> int:
        with self._draft.open("ab" if offset else "wb") as file:
            if file.tell() != offset:
                raise ToolkitError("a piece was lost on the way. Upload it again.")
            return offset + file.write(piece)

    def _keep(self, name: str) -> Path:
        """An earlier upload of the same name stays, since a saved run may refer to it."""
        path = first = project() / "uploads" / name
        numbers = count(2)
        while path.exists() and not filecmp.cmp(path, self._draft, shallow=False):
            path = first.with_stem(f"{first.stem} ({next(numbers)})")
        with atomic_write(path) as draft:
            shutil.move(self._draft, draft)
        return path


class Download(_Control):
    """Saves a file in the browser. It needs no link, so it works under any server's prefix.

    `export` is called at the click. It returns the slow work that writes the file.
    """

    def __init__(
        self, notice: Notice, description: str, export: Callable[[], Callable[[], Path]]
    ) -> None:
        super().__init__(notice, description)
        self._export, self._task = export, Task(notice)

    def receive(self, message: Message, buffers: list[bytes]) -> None:
        write = self._export()

        def deliver() -> Path:
            path = write()
            for piece in limits.chunks(path):
                self.send({"id": message["id"]}, [piece])
            self.send({"id": message["id"], "name": path.name})
            return path

        self._task.start(deliver, self._delivered, "Writing the file…")

    def _delivered(self, path: Path) -> None:
        if not self._notice.value:
            self._notice.say(f"Downloaded. A copy is in {shown(path)}.", "success")
