"""Text for slides, and how much room it takes.

PowerPoint does not fit text to a box until someone edits it, and the fonts may not be on this
machine. So widths are estimated, a little generously, from the kinds of letters.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from toolkit.reporting.brief import Name, Sentence, Tone

LINE_HEIGHT = 1.2  # times the font size
BULLET_INDENT = 1.0  # times the font size

_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


class Text(NamedTuple):
    """One paragraph of text on a slide, with its formatting.

    If `content` is a `Sentence`, its `Name` parts are set in bold.

    Attributes:
        scale: The paragraph's font size, as a multiple of the text box's font size.
        gap: The space above it, as a multiple of the box's font size.
        colour: "negative", "positive" or "neutral" for that tone's colour, or "muted" for the
            colour of small print. None gives the ordinary text colour.
        stays_with_next: Whether it must be on the same slide as the next paragraph.
    """

    content: str | Sentence
    scale: float = 1
    gap: float = 0
    bold: bool = False
    italic: bool = False
    bullet: bool = False
    colour: Tone | Literal["muted"] | None = None
    align: Literal["left", "center", "right"] = "left"
    stays_with_next: bool = False

    def runs(self) -> Iterator[tuple[str, bool]]:
        """Yield (text, is bold) for each piece of the paragraph."""
        parts = self.content.parts if isinstance(self.content, Sentence) else (self.content,)
        return ((printable(part), self.bold or isinstance(part, Name)) for part in parts)

    def height(self, width: float, size: float) -> float:
        """Return the paragraph's height in points, without the space above it."""
        own_size = size * self.scale
        room = width / own_size - BULLET_INDENT * self.bullet
        return (
            lines_of(str(self.content), room / (1.05 if self.bold else 1)) * own_size * LINE_HEIGHT
        )


def printable(text: str) -> str:
    """Replace line breaks, control characters and others that XML forbids with spaces."""
    return _NOT_IN_XML.sub(" ", text)


def is_right_to_left(text: str) -> bool:
    """Whether most letters are of a script such as Arabic or Hebrew."""
    directions = list(map(unicodedata.bidirectional, text))
    return directions.count("R") + directions.count("AL") > directions.count("L")


def has_italics(text: str) -> bool:
    """Whether a text is in Latin, Greek or Cyrillic, the scripts that have true italics."""
    return all(
        letter < "\u0530" or "\u1e00" <= letter < "\u2000" for letter in filter(str.isalpha, text)
    )


def width_of(text: str) -> float:
    """Estimate the width of one line of text, as a multiple of the font size."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if letter in " .,:;'’‘“”!|()iljtfrI":
        return 0.3
    if letter in "mwMW%…▲▼":
        return 0.86
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if unicodedata.category(letter) == "Mn":
        return 0.0
    return 0.68 if letter.isupper() else 0.55 if letter.isascii() else 0.58


def lines_of(text: str, room: float) -> int:
    """Estimate how many lines a text takes when wrapped.

    `room` is the width of a line, as a multiple of the font size.
    """
    lines, used, room = 1, 0.0, max(room, 1)
    for width in map(width_of, text.split()):
        if used and used + width > room:
            lines, used = lines + 1, 0
        extra = max(math.ceil(width / room) - 1, 0)  # a long word, or a script without spaces
        lines, used = lines + extra, used + width - extra * room + width_of(" ")
    return lines


def height_of(texts: Sequence[Text], width: float, size: float) -> float:
    """Estimate the total height of paragraphs, in points, at this box width and font size."""
    gaps = sum(text.gap * size for text in texts[1:])
    return gaps + sum(text.height(width, size) for text in texts)


def size_to_fit(
    texts: Sequence[Text], width: float, height: float, sizes: Sequence[float]
) -> float:
    """Return the first font size in `sizes` at which the paragraphs fit a box of this size.

    If they fit at none, return the last one.
    """
    return next((size for size in sizes if height_of(texts, width, size) <= height), sizes[-1])


def take_fitting(
    texts: Sequence[Text], width: float, height: float, size: float
) -> tuple[list[Text], list[Text]]:
    """Split paragraphs into two lists: those that fit in a box of this size, and the rest.

    If even the first paragraph does not fit, it is cut in two.
    """
    count = 0
    while count < len(texts) and height_of(texts[: count + 1], width, size) <= height:
        count += 1
    if count == 0 and texts:
        first, whole = texts[0], str(texts[0].content)
        lines = max(int(height / (size * first.scale * LINE_HEIGHT)) - 1, 1)
        start = _longest_start(whole, width / (size * first.scale), lines)
        start = start.rpartition(" ")[0] or start
        rest = first._replace(content=whole[len(start) :].strip())
        return [first._replace(content=start)], [*[rest] * bool(rest.content), *texts[1:]]
    whole_groups = (n for n in range(count, 0, -1) if not texts[n - 1].stays_with_next)
    count = next(whole_groups, count)
    return list(texts[:count]), list(texts[count:])


def shortened(text: str, width: float, size: float, lines: int = 1) -> str:
    """Shorten a text to fit in `lines` lines by replacing its middle with "…".

    The end is kept because names often differ only there.
    """
    text, room = printable(text), width / size
    if lines_of(text, room) <= lines:
        return text
    for kept in range(min(len(text) - 1, int(4 * room * lines)), 1, -1):
        end = kept // 3
        short = f"{text[: kept - end].rstrip()}…{text[len(text) - end :].lstrip()}"
        if lines_of(short, room) <= lines:
            return short
    return f"{text[:1]}…"


def two_lines(text: str, room: float) -> str:
    """Insert a line break at the space nearest a label's middle, if the label is wider than `room`.

    `room` is a multiple of the font size. The break is needed because some programs do not wrap
    chart labels.
    """
    spaces = [at for at, letter in enumerate(text) if letter == " "]
    if width_of(text) <= room or not spaces:
        return text
    middle = min(spaces, key=lambda at: abs(width_of(text[:at]) - width_of(text[at:])))
    return f"{text[:middle]}\n{text[middle + 1 :]}"


def _longest_start(text: str, room: float, lines: int) -> str:
    length = bisect_right(range(1, len(text) + 1), lines, key=lambda n: lines_of(text[:n], room))
    return text[: max(length, 1)]
