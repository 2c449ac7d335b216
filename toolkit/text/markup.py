"""Remove HTML from a cell, and remember where each remaining character came from."""

import html
import re
from collections.abc import Sequence
from html.parser import HTMLParser
from typing import NamedTuple

_BLOCK_TAG = (
    "address|article|aside|blockquote|body|br|center|d[dlt]|div|footer|form|h[1-6]|head|header|hr|"
    "html|li|[ou]l|p|pre|section|table|tbody|t[dhr]|thead"
)
_INLINE_TAG = "a|b|code|em|font|i|img|meta|o:p|s|small|span|strong|style|su[bp]|u"
_UNSEEN_TAGS = frozenset(["script", "style", "title"])
# Only a known tag makes a cell HTML, so that "<3" and "<no comment>" stay as they were typed.
_KNOWN_TAG = re.compile(
    rf"</?(?:{_BLOCK_TAG}|{_INLINE_TAG})(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}\d?|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
# How mail programs and help desks mark a signature or an earlier message, by class or id.
_NOT_THE_WRITERS = re.compile(r"signature|gmail_quote|yahoo_quoted|moz-cite-prefix", re.IGNORECASE)


class PlainText(NamedTuple):
    """A cell's text without HTML, with the position in the original cell of each character.

    Attributes:
        starts: For each character of `text`, the position in the cell where it starts.
        ends: For each character of `text`, the position in the cell where it ends. For example, "&"
            may take five characters there, as "&amp;".
    """

    text: str
    starts: Sequence[int]
    ends: Sequence[int]


def without_markup(cell: str) -> PlainText:
    """Convert a cell that may hold HTML to plain text, and record where each character came from.

    Tags, styles and scripts are dropped, and entities such as "&amp;" are decoded. Block elements,
    such as paragraphs, are separated by line breaks.
    """
    if _KNOWN_TAG.search(cell):
        return _Extractor(cell).extract()
    if _ENTITY.search(cell):
        builder = _Builder()
        builder.add_text(cell, 0)
        decoded = builder.result()
        if not _KNOWN_TAG.search(decoded.text):
            return decoded
        # The export escaped the HTML itself, as in "&lt;p&gt;".
        text, starts, ends = _Extractor(decoded.text).extract()
        starts = [decoded.starts[start] for start in starts]
        return PlainText(text, starts, [decoded.ends[end - 1] for end in ends])
    return PlainText(cell, range(len(cell)), range(1, len(cell) + 1))


class _Builder:
    """Collects the characters of a PlainText with their positions."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._starts: list[int] = []
        self._ends: list[int] = []

    def add_text(self, source: str, position: int) -> None:
        done = 0
        for entity in _ENTITY.finditer(source):
            self._copy(source[done : entity.start()], position + done)
            decoded = html.unescape(entity[0]).replace("\xa0", " ")
            self.add_replacement(decoded, position + entity.start(), position + entity.end())
            done = entity.end()
        self._copy(source[done:], position + done)

    def add_replacement(self, text: str, start: int, end: int) -> None:
        self._parts.append(text)
        self._starts += [start] * len(text)
        self._ends += [end] * len(text)

    def result(self) -> PlainText:
        return PlainText("".join(self._parts), self._starts, self._ends)

    def _copy(self, text: str, position: int) -> None:
        self._parts.append(text)
        self._starts += range(position, position + len(text))
        self._ends += range(position + 1, position + len(text) + 1)


class _Extractor(HTMLParser):
    """Extracts the text from HTML.

    It uses Python's own parser because, unlike lxml, that reports each text's position.
    """

    def __init__(self, cell: str) -> None:
        super().__init__(convert_charrefs=False)
        self._cell, self._builder = cell, _Builder()
        self._line_starts = [0, *(line_break.end() for line_break in re.finditer("\n", cell))]
        self._skipped_tag, self._skipped_depth = "", 0

    def extract(self) -> PlainText:
        # Entities are hidden from the parser, which stops at some broken ones. The builder decodes
        # them. "<![" opens Outlook's conditional comments, which older Pythons fail on.
        self.feed(self._cell.replace("&", "_").replace("<![", "<!_"))
        self.close()
        return self._builder.result()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._break_line(tag)
        if self._skipped_depth:
            self._skipped_depth += tag == self._skipped_tag
        elif _is_skipped(tag, dict(attrs)):
            self._skipped_tag, self._skipped_depth = tag, 1

    def handle_endtag(self, tag: str) -> None:
        if self._skipped_depth and tag == self._skipped_tag:
            self._skipped_depth -= 1
        self._break_line(tag)

    def handle_data(self, data: str) -> None:
        if not self._skipped_depth:
            start = self._position()
            self._builder.add_text(self._cell[start : start + len(data)], start)

    def _break_line(self, tag: str) -> None:
        if re.fullmatch(_BLOCK_TAG, tag):
            self._builder.add_replacement("\n", self._position(), self._position())

    def _position(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column


def _is_skipped(tag: str, attributes: dict[str, str | None]) -> bool:
    """Whether an element's content is invisible, a signature or a quoted message."""
    if tag in _UNSEEN_TAGS or (tag == "blockquote" and attributes.get("type") == "cite"):
        return True
    names = f"{attributes.get('class')} {attributes.get('id')}"
    is_hidden = "display:none" in (attributes.get("style") or "").replace(" ", "")
    return tag in ("div", "span", "table") and (is_hidden or bool(_NOT_THE_WRITERS.search(names)))
