"""The empty presentation that slides are added to: Rowsight's own design, or the user's."""

import io
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

from lxml import etree
from pptx import Presentation
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.enum.text import MSO_ANCHOR
from pptx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn
from pptx.util import Pt

from toolkit.errors import ToolkitError
from toolkit.files import StrPath
from toolkit.reporting.drawing import COLOURS
from toolkit.tables import limits
from toolkit.tables.limits import UnreadableError

_TYPES_PART = "[Content_Types].xml"
# These parts of a file show or name its slides, and PowerPoint writes them anew.
_ABOUT_SLIDES = {
    RELATIONSHIP_TYPE.SLIDE,
    RELATIONSHIP_TYPE.THUMBNAIL,
    RELATIONSHIP_TYPE.EXTENDED_PROPERTIES,
    RELATIONSHIP_TYPE.COMMENT_AUTHORS,
    RELATIONSHIP_TYPE.PRINTER_SETTINGS,
}

# Rowsight's own design. Places are left, top, width and height, in points.
_SIZE = (960, 540)
_PLACES = {
    "title": (48, 24, 864, 68),
    "body": (48, 102, 864, 404),
    "dt": (48, 512, 160, 20),
    "ftr": (280, 512, 400, 20),
    "sldNum": (832, 512, 80, 20),
}
# The title and the subtitle of the cover: the place of each, its font size and its anchor.
_COVER = (((72, 130, 816, 150), 40, MSO_ANCHOR.BOTTOM), ((72, 292, 816, 150), 20, MSO_ANCHOR.TOP))
_THEME_COLOURS = {
    "dk1": "#222426",
    "dk2": "#1f3a5f",
    "lt2": "#eef2f7",
    "accent1": COLOURS["neutral"],
    "accent2": COLOURS["negative"],
    "accent3": COLOURS["positive"],
}


class Template(NamedTuple):
    """A PowerPoint presentation whose slides have been removed, ready for new ones.

    Attributes:
        master: The slide master to use, as the file may have several.
        first_layout: The layout of the file's first slide before it was removed. None if it had no
            slides.
    """

    presentation: Any
    master: Any
    first_layout: Any = None


def open_template(path: StrPath) -> Template:
    """Open the user's PowerPoint template, and remove its slides.

    If it has several masters, the one used by most slides after the first is chosen.
    """
    file = Path(path).expanduser()
    try:
        limits.check_file_size(file.stat().st_size)
        with limits.blaming_the_file():
            presentation = Presentation(_as_presentation(file))
            used = [slide.slide_layout for slide in presentation.slides]
            masters = Counter(layout.slide_master.part for layout in used[1:] or used)
            master = max(presentation.slide_masters, key=lambda each: masters[each.part])
            _remove_slides(presentation)
    except (OSError, UnreadableError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise ToolkitError(f"Cannot use the template {file}: ", reason) from error
    if not len(master.slide_layouts):
        raise ToolkitError(f"Cannot use the template {file}: it has no slide layouts.")
    return Template(presentation, master, *used[:1])


def _as_presentation(file: Path) -> io.BytesIO:
    """Return a .pptx or .potx file as an in-memory .pptx.

    The two differ only in their declared content type, but python-pptx refuses that of a .potx.
    """
    advice = "Save it from PowerPoint as .pptx or .potx, without a password or macros."
    if not is_zipfile(file):
        raise UnreadableError(f"it is not a PowerPoint file, or it is encrypted. {advice}")
    copy, wanted = io.BytesIO(), CONTENT_TYPE.PML_PRESENTATION_MAIN.encode()
    with ZipFile(file) as source, ZipFile(copy, "w") as target:
        limits.check_unpacked_size(sum(member.file_size for member in source.infolist()))
        types = source.read(_TYPES_PART) if _TYPES_PART in source.namelist() else b""
        for kind in (CONTENT_TYPE.PML_TEMPLATE_MAIN, CONTENT_TYPE.PML_SLIDESHOW_MAIN):
            types = types.replace(kind.encode(), wanted)
        if wanted not in types:
            raise UnreadableError(f"it is not a plain PowerPoint file. {advice}")
        for name in source.namelist():
            target.writestr(name, types if name == _TYPES_PART else source.read(name))
    return copy


def _remove_slides(presentation: Any) -> None:
    """Remove a template's slides, and the thumbnail, links and metadata that refer to them.

    The slides may hold another client's data, which must not reach the new file.
    """
    lists = "p:sldIdLst/* | p:custShowLst | p:extLst/p:ext[*[local-name() = 'sectionLst']]"
    for element in presentation.element.xpath(lists):
        element.getparent().remove(element)
    package = presentation.part.package
    for owner in (package, *package.iter_parts()):
        for key, link in list(owner._rels.items()):
            if link.reltype in _ABOUT_SLIDES or link.reltype.endswith("/core-properties"):
                owner._rels.pop(key)
                _remove_links(owner, key)
            elif link.reltype == RELATIONSHIP_TYPE.VIEW_PROPS:  # it lists the outline's slides
                link.target_part._blob = f"<p:viewPr {nsdecls('p')}/>".encode()


def _remove_links(part: Any, key: str) -> None:
    """Remove the hyperlinks that use the relationship `key`, such as those to a deleted slide."""
    if hasattr(part, "_element"):
        for link in part._element.xpath(f".//a:*[@r:id='{key}']"):
            link.getparent().remove(link)


def theme_of(master: Any) -> Any:
    """Return the parsed XML of a slide master's theme, which defines its colours and fonts."""
    return parse_xml(master.part.part_related_by(RELATIONSHIP_TYPE.THEME).blob)


def own_template() -> Template:
    """Build the default slide template: a plain widescreen restyling of python-pptx's default."""
    presentation: Any = Presentation()
    _remove_slides(presentation)
    presentation.slide_width, presentation.slide_height = map(Pt, _SIZE)
    presentation.element.sldSz.attrib.pop("type", None)
    master = presentation.slide_master
    for layout in list(master.slide_layouts):
        if layout.element.get("type") not in ("title", "obj", "titleOnly", "blank"):
            master.slide_layouts.remove(layout)
    for shape in master.placeholders:
        _place(shape, _PLACES[shape.element.ph.get("type")])
    _set_text_styles(master)
    _set_theme_colours(master)
    _design_cover(master.slide_layouts[0])
    return Template(presentation, master)


def _place(shape: Any, place: tuple[int, int, int, int]) -> None:
    shape.left, shape.top, shape.width, shape.height = map(Pt, place)
    shape.text_frame.margin_left = shape.text_frame.margin_right = 0


def _set_text_styles(master: Any) -> None:
    (title,) = master.element.xpath("p:txStyles/p:titleStyle/a:lvl1pPr")
    title.set("algn", "l")
    font = title.find(qn("a:defRPr"))
    font.attrib.update({"sz": "2600", "b": "1"})
    font.find(".//" + qn("a:schemeClr")).set("val", "tx2")
    for level, font in enumerate(master.element.xpath("p:txStyles/p:bodyStyle/*/a:defRPr")):
        font.set("sz", str(max(1800 - 200 * level, 1200)))


def _set_theme_colours(master: Any) -> None:
    theme = theme_of(master)
    for name, colour in _THEME_COLOURS.items():
        slot = theme.find(f".//{qn('a:clrScheme')}/{qn(f'a:{name}')}")
        slot[:] = [slot.makeelement(qn("a:srgbClr"), val=colour[1:].upper())]
    xml = etree.tostring(theme, xml_declaration=True, encoding="UTF-8", standalone=True)
    master.part.part_related_by(RELATIONSHIP_TYPE.THEME)._blob = xml


def _design_cover(layout: Any) -> None:
    """Style the cover layout with white text on dark blue."""
    layout.background.fill.solid()
    layout.background.fill.fore_color.theme_color = MSO_THEME_COLOR.TEXT_2
    for shape, (place, size, anchor) in zip(layout.placeholders, _COVER, strict=False):
        _place(shape, place)
        shape.text_frame.vertical_anchor = anchor
        style = (
            f'<a:lvl1pPr {nsdecls("a")} marL="0" indent="0" algn="l"><a:buNone/>'
            f'<a:defRPr sz="{100 * size}"><a:solidFill><a:schemeClr val="bg1"/></a:solidFill>'
            "</a:defRPr></a:lvl1pPr>"
        )
        shape.element.txBody.find(qn("a:lstStyle"))[:] = [parse_xml(style)]
