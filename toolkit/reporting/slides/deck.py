"""Dividing a brief among slides: a cover, a summary, and one slide or more for each section."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pptx.enum.text import MSO_ANCHOR

from toolkit.errors import ToolkitError
from toolkit.files import StrPath
from toolkit.reporting import brief as blocks
from toolkit.reporting.brief import Block, Brief, Name, Overview, Section, Sentence
from toolkit.reporting.slides import bars, charts, tables
from toolkit.reporting.slides.canvas import Canvas, Drawing, Figure
from toolkit.reporting.slides.design import BODIES, Box, Design, placeholders
from toolkit.reporting.slides.template import open_template, own_template
from toolkit.reporting.slides.text import (
    Text,
    has_italics,
    height_of,
    printable,
    size_to_fit,
    take_fitting,
)
from toolkit.tables import Coverage, replacing

_LARGEST_COVER_TITLE, _LARGEST_TITLE = 44, 28
_TEXT_SIZES = (18, 17, 16, 15, 14, 13, 12)
_LARGE_SIZES = (22, 20)  # for quotes
_SIDE_TEXT_SIZES = _TEXT_SIZES[3:]
_SMALL_PRINT = 10
_GAP, _PADDING = 24, 14
_LONGEST_SUMMARY_TITLE = 110  # letters

Page = list[tuple[Drawing, Box]]
"""What one slide holds below its title."""


def check_slides(path: StrPath, template: StrPath | None) -> None:
    """Raise an error if `write_slides` would refuse this path or template. Nothing is written."""
    _design_for(path, template)


def write_slides(
    brief: Brief, path: StrPath, template: StrPath | None = None, coverage: Coverage | None = None
) -> Path:
    """Write a brief as a PowerPoint file, and return its path.

    Args:
        brief: The brief.
        path: The .pptx file to write. If an edited file has that name, it is kept as a backup.
        template: A .pptx or .potx file, whose design is used and whose slides are left out.
        coverage: How many answered rows the brief rests on. It is used to avoid losing an existing
            file that covers more rows.
    """
    design, overview = _design_for(path, template), brief.overview
    _add_cover(design, overview)
    has_questions = any(section.role == "question" for section in brief.sections)
    title = "Summary" if has_questions else _summary_title(overview)
    question = ""
    for section in (Section("", title, [blocks.Headlines(overview.headlines)]), *brief.sections):
        if has_questions and section.role == "appendix":  # its topic names its question
            question = section.topic
        # Slides get passed on one by one, so each says what it is about and whether it is a draft.
        footer = [question * (section.role != "question"), overview.warning]
        _add_section(design, section, footer)
        if section.role == "question":
            question = f"Question: {section.title}"
    about = design.presentation.core_properties
    about.title, about.author = printable(overview.title)[:255], "Rowsight"
    about.created = about.modified = datetime.now(UTC).replace(tzinfo=None)
    with replacing(path, coverage) as draft:
        design.presentation.save(str(draft))
    return Path(path).expanduser()


def _summary_title(overview: Overview) -> str:
    """Return the summary slide's title: the first two headlines, or one if two are too long."""
    leads = [str(headline.lead) for headline in overview.headlines[:2]]
    title = " ".join(leads) if len(" ".join(leads)) <= _LONGEST_SUMMARY_TITLE else leads[0]
    return title.rstrip(".:") or "Summary"


def _design_for(path: StrPath, template: StrPath | None) -> Design:
    target = Path(path).expanduser()
    if target.suffix.lower() != ".pptx":
        raise ToolkitError(f"Cannot write slides to {path}: end the name with .pptx.")
    if template is None:
        return Design(own_template())
    design = Design(open_template(template))
    if target.exists() and target.samefile(Path(template).expanduser()):
        raise ToolkitError(f"{path} is the template. Choose another name for the slides.")
    return design


def _add_cover(design: Design, overview: Overview) -> None:
    canvas = Canvas(design, design.cover_layout)
    canvas.add_title(overview.title, _LARGEST_COVER_TITLE)
    lines = [line for line in (overview.subtitle, overview.warning) if line]
    places = placeholders(canvas.slide, ("subTitle",)) or placeholders(canvas.slide, BODIES)
    if places:
        canvas.fill_placeholder(places[0], lines, 20)
    else:
        top = max(design.box_of(shape).bottom for shape in canvas.shapes if shape.text_frame.text)
        box = design.area._replace(top=top + 8, height=90)
        canvas.add_text(box, [Text(line, gap=0.4) for line in lines], 16)
    canvas.finish(numbered=False)


class _Content(NamedTuple):
    """The content of one report section, sorted by where it goes on a slide.

    `figures` are its charts and tables, and `small_print` goes at the foot of the slide.
    """

    figures: list[Figure]
    texts: list[Text]
    quotes: list[Text]
    small_print: list[str]
    speakers_notes: list[str]


def _add_section(design: Design, section: Section, footer: Sequence[str]) -> None:
    content, area = _content_of(section, design.area.width), design.area
    small_print = [Text(line, colour="muted") for line in (*content.small_print, *footer) if line]
    needed = height_of(small_print, area.width, _SMALL_PRINT)
    if needed > 0.25 * area.height:
        content.texts.extend(text._replace(gap=0.7, scale=0.8) for text in small_print)
        small_print, needed = [], 0
    body, foot = area.rows(area.height - needed - 8 * bool(needed), 8)
    for number, page in enumerate(_pages(content, body)):
        canvas = Canvas(design, design.content_layout)
        canvas.add_title(section.title + " (continued)" * bool(number), _LARGEST_TITLE)
        for draw, box in page:
            draw(canvas, box)
        if small_print:
            canvas.add_text(foot, small_print, _SMALL_PRINT, MSO_ANCHOR.BOTTOM).name = "Small print"
        canvas.add_notes(content.speakers_notes)
        canvas.finish(numbered=True)


def _content_of(section: Section, width: float) -> _Content:
    content = _Content([], [], [], [], [])
    for block in section.blocks:
        if figure := _figure_of(block, width):
            is_chart = isinstance(block, blocks.Chart)
            heading = getattr(block, "title", "") or section.topic * is_chart
            is_repeat = isinstance(block, blocks.LineCharts) or section.role == "appendix"
            content.figures.append(figure if is_repeat else _with_heading(figure, heading))
            content.small_print.append(getattr(block, "note", ""))
            content.speakers_notes.extend(figure.details)
        match block:
            case blocks.Note():
                content.small_print.append(block.text)
            case blocks.KeyFigures():
                content.texts.extend(_key_figures(block))
            case blocks.Paragraph():
                label = Name(f"{block.label}: ") if block.label else ""
                scale = 0.85 if section.role == "appendix" else 1
                content.texts.append(Text(Sentence.of(label, block.sentence), scale, gap=0.8))
            case blocks.Statements():
                content.texts.extend(Text(x.sentence, gap=0.8, bullet=True) for x in block.items)
                told = (each for each in block.items if each.small_print)
                content.speakers_notes.extend(f"{x.sentence} {x.small_print}" for x in told)
            case blocks.Quotes():
                content.quotes.extend(_quotes(block))
    return content


def _figure_of(block: Block, width: float) -> Figure | None:
    """Return the chart or table that shows a block, or None if the block is text or empty."""
    match block:
        case blocks.BarChart() if block.bars:
            return bars.bar_chart(block)
        case blocks.OpposedBars() if block.bars:
            return bars.opposed_bars(block)
        case blocks.Scatter() if block.dots:
            return charts.scatter(block)
        case blocks.LineCharts() if block.charts:
            return charts.line_charts(block)
        case blocks.HeatMap() if block.rows[1:] and block.columns:
            return tables.heat_map(block, width)
        case blocks.Table() if block.rows:
            return tables.table(block)
        case blocks.Headlines() if block.items:
            return tables.headlines(block)
        case blocks.Facts() if block.items:
            return tables.facts(block)
    return None


def _with_heading(figure: Figure, heading: str) -> Figure:
    """Return the figure with a heading above it.

    The slide's title states a finding, so the heading says what the figure shows.
    """
    if not heading:
        return figure
    texts, size, gap = [Text(heading, bold=True, colour="muted")], 13, 4

    def parts(box: Box) -> tuple[Box, Box]:
        return box.rows(height_of(texts, box.width, size), gap)

    def under_heading(draw: Drawing) -> Drawing:
        def draw_both(canvas: Canvas, box: Box) -> None:
            top, rest = parts(box)
            canvas.add_text(top, texts, size)
            draw(canvas, rest)

        return draw_both

    wanted = figure.height
    return figure._replace(
        pages=lambda box: [*map(under_heading, figure.pages(parts(box)[1]))],
        height=wanted and (lambda width: wanted(width) + height_of(texts, width, size) + gap),
    )


def _key_figures(block: blocks.KeyFigures) -> Iterator[Text]:
    for figure in block.items:
        yield Text(figure.text, 2.3, 0.7, bold=True, colour=figure.tone, stays_with_next=True)
        yield Text(figure.label, 0.85)


def _quotes(block: blocks.Quotes) -> Iterator[Text]:
    yield Text(block.title, 0.9, 1.2, bold=True, colour=block.tone, stays_with_next=True)
    for quote in block.quotes:
        yield Text(f"“{quote.text}”", gap=0.7, italic=has_italics(quote.text), stays_with_next=True)
        if quote.translation:
            yield Text(f"Translated: “{quote.translation}”", 0.9, 0.15, stays_with_next=True)
        yield Text(quote.source, 0.72, 0.1, colour="muted")


def _pages(content: _Content, area: Box) -> Iterator[Page]:
    """Yield the contents of each slide of a section.

    The text shares the first slide with a chart or table if both stay easy to read.
    """
    texts, figures = [*content.texts, *content.quotes], content.figures
    if not figures:
        shared = _two_columns(content.texts, content.quotes, area)
    elif shared := _beside_text(figures[0], texts, area) if texts else []:
        figures = figures[1:]
    if shared:
        yield shared
        texts = []
    yield from ([(draw, area)] for figure in figures for draw in figure.pages(area))
    sizes = _TEXT_SIZES if content.texts else (*_LARGE_SIZES, *_TEXT_SIZES)
    while texts:
        size = size_to_fit(texts, area.width, area.height, sizes)
        fitting, texts = take_fitting(texts, area.width, area.height, size)
        yield [(_writing(fitting, size), area)]


def _beside_text(figure: Figure, texts: Sequence[Text], box: Box) -> Page:
    """Lay out one slide with a chart or table, and the text below it or to its right.

    Returns (drawing function, box) pairs, or an empty list if the two do not fit together.
    """
    arrangements = []
    for share in (0.68, 0.62, 0.74, 0.56):
        if share * box.width >= figure.least_width:
            arrangements.append(box.columns(share * box.width, _GAP))
    needed = height_of(texts, box.width, 13)
    left_over = box.height - needed - _GAP / 2
    wanted = figure.height(box.width) if figure.height else 0.6 * box.height
    if wanted <= left_over:
        height = min(left_over, 1.6 * wanted) if figure.height else left_over
        arrangements.insert(0 if figure.height else len(arrangements), box.rows(height, _GAP / 2))
    for figure_box, text_box in arrangements:
        size = size_to_fit(texts, text_box.width, text_box.height, _SIDE_TEXT_SIZES)
        pages = figure.pages(figure_box)
        if len(pages) == 1 and height_of(texts, text_box.width, size) <= text_box.height + 0.01:
            return [(pages[0], figure_box), (_writing(texts, size), text_box)]
    return []


def _two_columns(figures: Sequence[Text], quotes: Sequence[Text], box: Box) -> Page:
    """Lay out one slide with text on the left and quotes on the right.

    `figures` are the paragraphs for the left side, such as key numbers. Returns (drawing function,
    box) pairs, or an empty list if either side is empty or does not fit.
    """
    for share in (0.32, 0.42, 0.5) if figures and quotes else ():
        panel, right = box.columns(share * box.width, _GAP)
        left = panel.inside(_PADDING)
        size = size_to_fit(figures, left.width, left.height, _TEXT_SIZES[1:])
        quotes_size = size_to_fit(quotes, right.width, right.height, (20, *_TEXT_SIZES))
        height = height_of(figures, left.width, size)
        if height <= left.height and height_of(quotes, right.width, quotes_size) <= right.height:
            return [
                (Canvas.add_panel, panel._replace(height=height + 2 * _PADDING)),
                (_writing(figures, size), left._replace(height=height)),
                (_writing(quotes, quotes_size), right),
            ]
    return []


def _writing(texts: Sequence[Text], size: float) -> Drawing:
    def draw(canvas: Canvas, box: Box) -> None:
        canvas.add_text(box, texts, size)

    return draw
