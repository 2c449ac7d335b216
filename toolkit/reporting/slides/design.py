"""Inspects a PowerPoint template to choose slide layouts, content areas and colours.

Layouts are recognised by their placeholders, because their names differ by language and company.
"""

import colorsys
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

from pptx.oxml.ns import qn
from pptx.oxml.xmlchemy import OxmlElement
from pptx.util import Emu, Pt

from toolkit.reporting.brief import Tone
from toolkit.reporting.drawing import COLOURS
from toolkit.reporting.slides.template import Template, theme_of

Colour = Any  # an XML element such as <a:schemeClr>

TITLES, BODIES = ("title", "ctrTitle"), ("body", "obj")
FOOTERS = ("dt", "ftr", "sldNum")

# Sizes are given for a slide of at least this many points. Other slides are scaled to it.
_NOMINAL_WIDTH, _NOMINAL_HEIGHT = 720, 540
_RED_AND_GREEN = ((0, 18), (65, 180), (340, 360))  # hues, in degrees
_LIGHT_BLUE = "A9C4E8"
_LEAST_ROOM = 0.35  # of the slide's area; a smaller placeholder is not for a chart


class Box(NamedTuple):
    """A rectangle on a slide.

    It is measured in points, as if the slide were of a standard size. `Design.emu` scales the
    measurements to the real slide.
    """

    left: float
    top: float
    width: float
    height: float

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def inside(self, margin: float) -> "Box":
        left, top, width, height = self
        return Box(left + margin, top + margin, width - 2 * margin, height - 2 * margin)

    def columns(self, width: float, gap: float = 0) -> tuple["Box", "Box"]:
        """Split the box into a left box of this `width` and a right box, `gap` apart."""
        rest = self._replace(left=self.left + width + gap, width=self.width - width - gap)
        return self._replace(width=width), rest

    def rows(self, height: float, gap: float = 0) -> tuple["Box", "Box"]:
        """Split the box into a top box of this `height` and a bottom box, `gap` apart."""
        rest = self._replace(top=self.top + height + gap, height=self.height - height - gap)
        return self._replace(height=height), rest


class Design:
    """Holds a presentation, and derives layouts, areas, fonts and colours from its slide master."""

    def __init__(self, template: Template) -> None:
        presentation, self._master, self._first_layout = template
        self.presentation = presentation
        width = presentation.slide_width or Pt(_NOMINAL_WIDTH)
        height = presentation.slide_height or Pt(_NOMINAL_HEIGHT)
        self._emu_per_point = min(width / _NOMINAL_WIDTH, height / _NOMINAL_HEIGHT)
        self.page = Box(0, 0, width / self._emu_per_point, height / self._emu_per_point)

    def emu(self, points: float) -> Emu:
        return Emu(round(points * self._emu_per_point))

    def box_of(self, shape: Any) -> Box:
        sides = (shape.left, shape.top, shape.width, shape.height)
        return Box(*((side or 0) / self._emu_per_point for side in sides))

    def font_size_of(self, placeholder: Any) -> float:
        """Return the font size of a layout's placeholder, in the scaled points that `Box` uses."""
        size = next(self.inherited(placeholder, "@sz"), "1800")
        return float(Pt(int(size) / 100) / self._emu_per_point)

    def inherited(self, placeholder: Any, path: str) -> Iterator[Any]:
        """Yield the matches of the XPath `path` in the font settings that a placeholder inherits.

        The placeholder's own settings come first, and the slide master's last.
        """
        if (font := stray_font(placeholder)) is not None:
            yield from font.xpath(path)
        is_title = placeholder is not None and kind_of(placeholder) in TITLES
        master = placeholder.part.slide_master if placeholder else self._master
        shapes = [placeholder, *placeholders(master, TITLES if is_title else BODIES)]
        for shape in filter(None, shapes):
            yield from shape.element.xpath(f"p:txBody/a:lstStyle/a:lvl1pPr/a:defRPr/{path}")
        style = "titleStyle" if is_title else "bodyStyle"
        yield from master.element.xpath(f"p:txStyles/p:{style}/a:lvl1pPr/a:defRPr/{path}")

    @cached_property
    def cover_layout(self) -> Any:
        """The slide layout to use for the cover.

        A title-slide layout is preferred. Among equally suitable layouts, the one that the
        template's first slide used is chosen.
        """

        def fitness(layout: Any) -> tuple[bool, ...]:
            kinds = set(map(kind_of, layout.placeholders))
            is_cover = layout.element.get("type") == "title" or bool(
                kinds & {"ctrTitle", "subTitle"}
            )
            return bool(kinds & {*TITLES}), is_cover, "pic" not in kinds

        return max(filter(None, [self._first_layout, *self._master.slide_layouts]), key=fitness)

    @cached_property
    def content_layout(self) -> Any:
        """The layout for all slides but the cover, preferably one with only a title."""
        layouts = list(self._master.slide_layouts)
        bare = [each for each in layouts if self._has_title_on_top(each) and not contents(each)]
        if not self._body:
            return min(bare or layouts, key=lambda each: len(contents(each)))
        model = self._body.part.slide_layout
        alike = (each for each in bare if self._title_box(each) == self._title_box(model))
        return next(alike, model) if not _has_own_look(model) else model

    @cached_property
    def title_box(self) -> Box:
        """The rectangle for a slide's title.

        A default one is used if the layout has no title on top.
        """
        if self._has_title_on_top(self.content_layout):
            return self._title_box(self.content_layout)
        return Box(0.05 * self.page.width, 24, 0.9 * self.page.width, 68)

    @cached_property
    def area(self) -> Box:
        """The rectangle in which a slide's content goes, between its title and its footer."""
        margin = 0.05 * self.page.width
        room = Box(margin, 0, self.page.width - 2 * margin, 0.93 * self.page.height)
        room = self.box_of(self._body) if self._body else room
        top = max(room.top, self.title_box.bottom + 6)
        footers = (self.box_of(each).top for each in placeholders(self.content_layout, FOOTERS))
        bottom = min([room.bottom, *(y for y in footers if y > 0.75 * self.page.height)])
        return room._replace(top=top, height=bottom - top)

    @cached_property
    def ink(self) -> Colour:
        """The colour of ordinary text."""
        found = self.inherited(self._body, "a:solidFill/*")
        return next(found, _colour("schemeClr", "tx1"))

    @cached_property
    def muted_ink(self) -> Colour:
        """The colour of small print."""
        return self.faded(self.ink, 0.72)

    def faded(self, colour: Colour, strength: float) -> Colour:
        """Return a colour blended toward the background, keeping `strength` (0 to 1) of it.

        This stands in for transparency, since not every program draws translucent lines.
        """
        kept, copy = round(100_000 * strength), deepcopy(colour)
        if self._is_dark:
            copy.append(_colour("lumMod", str(30_000 + kept * 7 // 10)))
        else:
            copy.extend([_colour("lumMod", str(kept)), _colour("lumOff", str(100_000 - kept))])
        return copy

    @cached_property
    def typeface(self) -> str | None:
        """The name of the body text's font, or None if the template uses its theme's font."""
        name = next(self.inherited(self._body, "a:latin/@typeface"), "+")
        return None if name.startswith("+") else str(name)

    def colour_of(self, tone: Tone) -> Colour:
        """Return the colour for a tone.

        Good and bad news have fixed colours, and neutral content uses an accent colour of the
        template.
        """
        if tone == "neutral" and self._accent is not None:
            return self._accent
        if tone == "neutral" and self._is_dark:
            return _colour("srgbClr", _LIGHT_BLUE)
        return _colour("srgbClr", COLOURS[tone][1:].upper())

    @cached_property
    def _accent(self) -> Colour | None:
        """The template's first accent colour that is suitable for neutral content, or None.

        It must stand out from the background. It must not be red or green, which mean bad and good
        news.
        """
        for number in range(1, 7):
            colour = _colour("schemeClr", f"accent{number}")
            lightness = self._lightness(colour)
            hue, saturation, _ = colorsys.rgb_to_hsv(*self._rgb(colour))
            is_visible = lightness > 0.6 if self._is_dark else lightness < 0.7
            has_meaning = saturation > 0.25 and any(a <= 360 * hue <= b for a, b in _RED_AND_GREEN)
            if is_visible and not has_meaning:
                return colour
        return None

    @cached_property
    def _is_dark(self) -> bool:
        """Whether the background is dark.

        This is judged by the text colour, since the background may be a picture.
        """
        return self._lightness(self.ink) > 0.55

    def _lightness(self, colour: Colour) -> float:
        red, green, blue = self._rgb(colour)
        return (0.299 * red + 0.587 * green + 0.114 * blue) / 255

    def _rgb(self, colour: Colour) -> bytes:
        if colour.tag == qn("a:schemeClr"):
            maps = self.content_layout.element.xpath("p:clrMapOvr/a:overrideClrMapping")
            names = [*maps, self._master.element.find(qn("p:clrMap"))][0]
            name = names.get(colour.get("val"), colour.get("val"))
            colour = self._theme.find(f".//{qn('a:clrScheme')}/{qn(f'a:{name}')}/*")
        value = colour.get("lastClr") or colour.get("val", "")
        is_hex = colour.tag == qn("a:srgbClr") or colour.get("lastClr")
        return bytes.fromhex(value if is_hex else "FFFFFF" if value == "white" else "000000")

    @cached_property
    def _theme(self) -> Any:
        return theme_of(self._master)

    @cached_property
    def _body(self) -> Any:
        """The template's main content placeholder, from its "title and content" layout.

        It is None if no layout has a title on top and a large enough placeholder.
        """
        least = _LEAST_ROOM * self.page.width * self.page.height
        found = []
        for layout in filter(self._has_title_on_top, self._master.slide_layouts):
            for shape in placeholders(layout, BODIES):
                box, is_upright = (
                    self.box_of(shape),
                    not shape.element.xpath(".//@vert[. != 'horz']"),
                )
                if box.width * box.height >= least and is_upright:
                    is_declared = layout.element.get("type") in ("obj", "tx")
                    found.append(((len(contents(layout)), not is_declared), shape))
        return min(found, key=lambda pair: pair[0], default=(None, None))[1]

    def _title_box(self, layout: Any) -> Box:
        return self.box_of(placeholders(layout, TITLES)[0])

    def _has_title_on_top(self, layout: Any) -> bool:
        if not placeholders(layout, ("title",)):
            return False
        box = self._title_box(layout)
        return box.width > 0.4 * self.page.width and box.bottom < 0.36 * self.page.height


def kind_of(placeholder: Any) -> str:
    """A placeholder's type as the file names it, such as "title" or "sldNum"."""
    return str(placeholder.element.ph.get("type", "obj"))


def stray_font(placeholder: Any) -> Any:
    """Return the font settings that LibreOffice stores in a placeholder instead of in the master.

    A slide does not inherit them, so they have to be copied. Returns None if the master has text
    styles, as it does in files from PowerPoint.
    """
    if placeholder is None or placeholder.part.slide_master.element.xpath("p:txStyles"):
        return None
    return next(iter(placeholder.element.xpath("p:txBody/a:p/a:endParaRPr")), None)


def placeholders(slide: Any, kinds: tuple[str, ...]) -> list[Any]:
    """The placeholders of these types on a slide, a layout or a master."""
    return [shape for shape in slide.placeholders if kind_of(shape) in kinds]


def contents(slide: Any) -> list[Any]:
    """Return the placeholders of a slide or layout, other than its title and its footers."""
    return [shape for shape in slide.placeholders if kind_of(shape) not in (*TITLES, *FOOTERS)]


def _has_own_look(layout: Any) -> bool:
    """Whether a layout adds a background or artwork to that of its master."""
    has_artwork = any(not shape.is_placeholder for shape in layout.shapes)
    return has_artwork or bool(layout.element.xpath("p:cSld/p:bg | .//a:overrideClrMapping"))


def _colour(tag: str, value: str) -> Colour:
    element = OxmlElement(f"a:{tag}")
    element.set("val", value)
    return element


def paint(fill: Any, colour: Colour, opacity: float = 1) -> None:
    """Set a fill to one colour, with the given opacity from 0 to 1."""
    fill.solid()
    copy = deepcopy(colour)
    if opacity < 1:
        copy.append(_colour("alpha", str(round(100_000 * opacity))))
    fill.fore_color._xFill[:] = [copy]
