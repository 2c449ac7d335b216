"""One slide, with the means to put a title, text and speaker's notes on it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from pptx.enum.shapes import MSO_SHAPE
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml.ns import qn
from pptx.oxml.xmlchemy import OxmlElement

from toolkit.reporting.slides.design import (
    TITLES,
    Box,
    Design,
    contents,
    paint,
    placeholders,
    stray_font,
)
from toolkit.reporting.slides.text import (
    BULLET_INDENT,
    Text,
    is_right_to_left,
    printable,
    size_to_fit,
)

_ALIGNMENTS = {"left": PP_ALIGN.LEFT, "center": PP_ALIGN.CENTER, "right": PP_ALIGN.RIGHT}
_SMALLEST_TITLE = 12
# A placeholder's own margins, and an allowance for the wide fonts that titles often have.
_TITLE_MARGINS, _TITLE_ALLOWANCE = 16, 0.92


class Canvas:
    """Adds a slide to the end of a presentation, and has methods for putting text on it."""

    def __init__(self, design: Design, layout: Any) -> None:
        self.design, self._layout = design, layout
        self.slide = design.presentation.slides.add_slide(layout)
        self.shapes = self.slide.shapes

    def place(self, box: Box) -> list[int]:
        """Convert a box to [left, top, width, height] in EMU, the unit that python-pptx uses."""
        return [self.design.emu(side) for side in box]

    def add_title(self, title: str, largest: float) -> None:
        """Give the slide a title, in the layout's placeholder or else in a new text box."""
        design, found = self.design, placeholders(self.slide, TITLES)
        is_cover = self._layout is design.cover_layout and len(design.presentation.slides) == 1
        if found and (is_cover or design.box_of(found[0]) == design.title_box):
            self.fill_placeholder(found[0], [title], largest)
            return
        texts, box = [Text(title, bold=True)], design.title_box
        size = size_to_fit(texts, box.width, box.height, range(26, _SMALLEST_TITLE, -1))
        self.add_text(box, texts, size, MSO_ANCHOR.MIDDLE).name = "Title"

    def fill_placeholder(self, shape: Any, lines: Sequence[str], largest: float) -> None:
        """Write lines of text into a slide's placeholder, in the template's style.

        The font size is at most `largest`, and is reduced until the lines fit.
        """
        design, box = self.design, self.design.box_of(shape)
        model = self._layout.placeholders.get(idx=shape.placeholder_format.idx)
        own_size = design.font_size_of(model)
        in_capitals = next(design.inherited(model, "@cap"), "none") != "none"
        texts = [Text(x.upper() if in_capitals else x, gap=0.4, bold=True) for x in lines]
        first = min(own_size, largest)
        sizes = [first, *range(int(first), _SMALLEST_TITLE - 1, -1)]
        width = (box.width - _TITLE_MARGINS) * _TITLE_ALLOWANCE
        size = size_to_fit(texts, width, box.height - 4, sizes)
        shape.text_frame.text = "\n".join(map(printable, lines))
        shape.text_frame.word_wrap = True
        for run in (run for paragraph in shape.text_frame.paragraphs for run in paragraph.runs):
            if (font := stray_font(model)) is not None:
                run.font._element.attrib.update(font.attrib)
                run.font._element.extend(deepcopy(font))
            if size != own_size:
                run.font.size = design.emu(size)

    def add_text(
        self, box: Box, texts: Sequence[Text], size: float, anchor: MSO_ANCHOR = MSO_ANCHOR.TOP
    ) -> Any:
        shape = self.shapes.add_textbox(*self.place(box))
        frame = shape.text_frame
        frame.word_wrap, frame.auto_size, frame.vertical_anchor = True, MSO_AUTO_SIZE.NONE, anchor
        frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
        self.write(frame, texts, size)
        return shape

    def add_panel(self, box: Box) -> None:
        """Add a faintly tinted rectangle to the slide, as a background for text."""
        panel = self.shapes.add_shape(MSO_SHAPE.RECTANGLE, *self.place(box))
        panel.element.remove(panel.element.find(qn("p:style")))  # the theme's outline and shadow
        paint(panel.fill, self.design.colour_of("neutral"), 0.1)

    def write(self, frame: Any, texts: Sequence[Text], size: float) -> None:
        """Write paragraphs into the empty text frame of a box, a cell or a label."""
        for number, text in enumerate(texts):
            paragraph = frame.add_paragraph() if number else frame.paragraphs[0]
            paragraph.alignment = _ALIGNMENTS[text.align]
            if number:
                paragraph.space_before = self.design.emu(text.gap * size)
            if text.align == "left" and is_right_to_left(str(text.content)):
                paragraph.alignment = PP_ALIGN.RIGHT
                paragraph._pPr.set("rtl", "1")
            if text.bullet:
                self._add_bullet(paragraph, size)
            for piece, is_bold in text.runs():
                run = paragraph.add_run()
                run.text = piece or " "  # an empty cell would get the height of a larger font
                self.style(run.font, size * text.scale, text._replace(bold=is_bold))

    def style(self, font: Any, size: float, like: Text) -> None:
        """Set a font's size, and copy bold, italics and colour from the paragraph `like`."""
        design = self.design
        font.size, font.bold, font.italic = design.emu(size), like.bold, like.italic
        if like.colour is None or like.colour == "muted":
            paint(font.fill, design.muted_ink if like.colour else design.ink)
        else:
            paint(font.fill, design.colour_of(like.colour))
        if design.typeface:
            font.name = design.typeface

    def add_notes(self, lines: Sequence[str]) -> None:
        """Write the speaker's notes."""
        if lines and (frame := self.slide.notes_slide.notes_text_frame) is not None:
            frame.text = "\n".join(map(printable, lines))
            _declare_notes_master(self.design.presentation)

    def finish(self, *, numbered: bool) -> None:
        """Remove the unused placeholders, and show the layout's slide number and footer."""
        for shape in (*placeholders(self.slide, TITLES), *contents(self.slide)):
            if not (shape.has_text_frame and shape.text_frame.text):
                shape.element.getparent().remove(shape.element)
        has_footer = self._layout.slide_master.element.xpath("p:hf[not(@ftr = '0')]")
        kinds = ("sldNum", "ftr") if has_footer else ("sldNum",)
        for model in placeholders(self._layout, kinds) if numbered else ():
            self.shapes.clone_placeholder(model)
            paragraphs = map(deepcopy, model.element.xpath("p:txBody/a:p[not(.//@r:id)]"))
            body = self.shapes[-1].element.get_or_add_txBody()
            body[2:] = [*paragraphs] or body.p_lst

    def _add_bullet(self, paragraph: Any, size: float) -> None:
        indent = self.design.emu(BULLET_INDENT * size)
        paragraph._pPr.attrib.update({"marL": str(indent), "indent": str(-indent)})
        paragraph._pPr.append(paragraph._pPr.makeelement(qn("a:buChar"), char="•"))


Drawing = Callable[[Canvas, Box], None]


class Figure(NamedTuple):
    """A chart or a table, ready to be drawn.

    Attributes:
        pages: A function that takes the box available on a slide. It returns one drawing function
            for each slide that the chart or table needs.
        least_width: The smallest width, in points, at which it is easy to read.
        height: A function that returns its preferred height for a given width. None if any height
            will do.
        details: Lines of text that give its numbers in full, for the speaker's notes.
    """

    pages: Callable[[Box], list[Drawing]]
    least_width: float
    height: Callable[[float], float] | None = None
    details: Sequence[str] = ()


def even_parts(count: int, most: int) -> list[slice]:
    """Return slices that split `count` items into nearly equal parts of at most `most` items.

    It uses as few parts as possible. For example, 7 items with a limit of 5 are split into 4 and 3.
    """
    slides = -(-count // max(most, 1))
    size = -(-count // max(slides, 1))
    return [slice(start, start + size) for start in range(0, count, max(size, 1))]


def _declare_notes_master(presentation: Any) -> None:
    """List the notes master in the presentation's XML.

    python-pptx leaves it out, and Keynote then refuses the file.
    """
    if presentation.element.xpath("p:notesMasterIdLst"):
        return
    part = presentation.part
    entry, entries = OxmlElement("p:notesMasterId"), OxmlElement("p:notesMasterIdLst")
    entry.set(qn("r:id"), part.relate_to(part.notes_master_part, RELATIONSHIP_TYPE.NOTES_MASTER))
    entries.append(entry)
    presentation.element.sldMasterIdLst.addnext(entries)
