import io
from zipfile import ZipFile

import openpyxl
import pytest
from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from pptx.oxml.ns import qn
from pptx.text.text import Font

from tests.reporting.cafes import blocks_of, cafes, findings_in
from toolkit.errors import ToolkitError, listening
from toolkit.reporting import brief as b
from toolkit.reporting import combined
from toolkit.reporting.slides import write_slides

OVERVIEW = b.Overview(
    "Cafés", "9 reviews", "A draft.", [b.Headline("How?", b.Sentence.of("Fine."))]
)


@pytest.fixture(scope="module")
def found():
    return findings_in(cafes(800), ["shop"], over="date:month", score="rating")


@pytest.fixture(scope="module")
def deck(found, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROWSIGHT_HOME", str(folder / "home"))
        return found.to_pptx(folder / "brief.pptx")


@pytest.fixture
def slides_of(tmp_path):
    """The slides that show some blocks, without the cover and the summary."""

    def write(*blocks, template=None):
        brief = b.Brief(OVERVIEW, [b.Section("Topic", "A finding", blocks)])
        return list(Presentation(write_slides(brief, tmp_path / "a.pptx", template)).slides)[2:]

    return write


def texts(slide):
    return ["".join(p.itertext(qn("a:t"))) for p in slide.element.iter(qn("a:p"))]


def charts(slides):
    return [shape.chart for slide in slides for shape in slide.shapes if shape.has_chart]


def bars(labels):
    shown = [b.Bar(label, 0.25, "25%") for label in labels]
    return b.BarChart("", shown, "share", (0, 1))


def test_each_section_is_a_slide_under_its_finding(found, deck):
    cover, summary, *slides = Presentation(deck).slides
    assert cover.shapes.title.text == "Our cafés"
    assert "What should we fix first?" in texts(summary)
    assert [x.shapes.title.text for x in slides] == [x.title for x in found.brief.sections]
    written = "\n".join(text for slide in slides for text in texts(slide))
    for block in blocks_of(found.brief, b.Quotes):
        assert all(quote.text in written for quote in block.quotes)


def test_charts_are_native_and_their_sheets_hold_the_figures(found, deck):
    drawn = charts(Presentation(deck).slides)
    (opposed,) = blocks_of(found.brief, b.OpposedBars)
    assert drawn[0].series[1].values == pytest.approx([bar.praise for bar in opposed.bars])
    assert XL_CHART_TYPE.XY_SCATTER in [chart.chart_type for chart in drawn]
    for chart in drawn:
        sheet = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob))[
            "Sheet1"
        ]
        for series in chart.series:
            (cells,) = series._element.xpath("(c:val | c:yVal)//c:f/text()")
            column = [cell.value for (cell,) in sheet[cells.removeprefix("Sheet1!")]]
            assert column == pytest.approx(series.values)


def test_nothing_leaves_the_slide_or_covers_the_title(deck):
    presentation = Presentation(deck)
    for slide in presentation.slides:
        title = slide.shapes.title
        for shape in slide.shapes:
            assert 0 <= shape.left <= presentation.slide_width - shape.width
            assert shape == title or shape.top >= title.top + title.height
            assert shape.top + shape.height <= presentation.slide_height
            assert not shape.is_placeholder or shape.text_frame.text


@pytest.mark.slow
def test_libreoffice_shows_every_slide(deck, resave):
    opened = resave(deck, "fodp").read_text(encoding="utf-8")
    slides = Presentation(deck).slides
    assert opened.count("<draw:page ") == len(slides)
    assert opened.count("<chart:chart ") == len(charts(slides))


def test_labels_follow_the_data_where_a_number_format_can_show_them(slides_of):
    shown = [(0.25, "25%"), (0.065, "▲ 6.5%"), (0.001, "under 1%"), (float("nan"), "too few")]
    chart = b.BarChart("", [b.Bar("a", *each) for each in shown], "share", (0, 1))
    (slide,) = slides_of(chart)
    labels = charts([slide])[0].series[0]._element
    assert labels.xpath("c:dLbls/c:dLbl/c:numFmt/@formatCode") == ['"▲ "0.0%']
    assert labels.xpath("c:dLbls/c:dLbl//a:t/text()") == ["under 1%"]
    assert "too few" in texts(slide)


def test_text_stays_text(slides_of):
    names = ["=1+1", "{=A1}", "http://example.org", "<b>&", "a\0\ud800b", "价格", "السعر"]
    (slide,) = slides_of(bars(names), b.Quotes("Said", [b.Quote(name, 1) for name in names]))
    (chart,) = charts([slide])
    sheet = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob)).active
    expected = [name.replace("\0\ud800", "  ") for name in names]
    assert [(x.value, x.data_type, x.hyperlink) for x in sheet["A"][1:]] == [
        (name, "s", None) for name in expected
    ]
    assert list(chart.plots[0].categories) == expected
    assert slide.element.xpath(".//a:p[a:pPr/@rtl = '1']//a:t/text()") == ["“السعر”"]


def test_what_does_not_fit_goes_on_to_further_slides(slides_of):
    names, words = [f"Shop {n}" for n in range(40)], [f"word{n}" for n in range(1500)]
    slides = slides_of(bars(names), b.Paragraph(b.Sentence.of(" ".join(words))))
    assert [name for chart in charts(slides) for name in chart.plots[0].categories] == names
    written = [word for slide in slides for text in texts(slide) for word in text.split()]
    assert [word for word in written if word.startswith("word")] == words
    assert slides[-1].shapes.title.text == "A finding (continued)"
    assert all("A draft." in texts(slide) for slide in slides)


def test_each_slide_of_several_questions_names_its_own(tmp_path):
    part = b.Brief(OVERVIEW, [b.Section("Themes", "A finding", [bars(["a"])])])
    path = write_slides(combined("Survey", {"Issues": part, "Ideas": part}), tmp_path / "a.pptx")
    _, summary, _, issues, _, ideas = Presentation(path).slides
    assert summary.shapes.title.text == "Summary"
    assert "Question: Issues" in texts(issues)
    assert "Question: Ideas" in texts(ideas)


def test_a_long_table_repeats_its_heading_and_its_total(slides_of):
    rows = [b.HeatRow(f"Shop {n}", "50", [b.HeatCell("1%")], "segment") for n in range(30)]
    total = b.HeatRow("All", "1,500", [b.HeatCell("2%")], "total")
    slides = slides_of(b.HeatMap("", ["Price"], [total, *rows]))
    assert len(slides) == 2
    assert all({"Price", "All"} <= {*texts(slide)} for slide in slides)
    shops = [text for slide in slides for text in texts(slide) if text.startswith("Shop")]
    assert shops == [row.label for row in rows]


@pytest.fixture
def template(tmp_path):
    """A dark 4:3 template with other names for its layouts, and with a slide of its own."""
    presentation = Presentation()
    master = presentation.slide_master
    for number, layout in enumerate(master.slide_layouts):
        layout.element.cSld.set("name", f"Folie {number}")
        layout.element.attrib.pop("type", None)
    order = master.element.sldLayoutIdLst
    order[:] = order[::-1]
    (colour,) = master.element.xpath("p:txStyles/p:bodyStyle/a:lvl1pPr//a:schemeClr")
    colour.set("val", "bg1")
    slide = presentation.slides.add_slide(master.slide_layouts[-1])
    slide.shapes.title.text = slide.notes_slide.notes_text_frame.text = "Another client"
    presentation.core_properties.subject = "Another client"
    presentation.save(file := io.BytesIO())
    with ZipFile(file) as source, ZipFile(path := tmp_path / "ours.potx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"presentation.main", b"template.main"))
    return path


def test_a_template_gives_its_design_and_none_of_its_content(slides_of, template, tmp_path):
    (slide,) = slides_of(bars(["a"]), b.Paragraph(b.Sentence.of("Said.")), template=template)
    presentation = Presentation(tmp_path / "a.pptx")
    assert [x.slide_layout.name for x in presentation.slides] == ["Folie 0", "Folie 5", "Folie 5"]
    assert presentation.slide_width / presentation.slide_height == 4 / 3
    assert slide.element.xpath(".//a:r[a:t = 'Said.']//a:schemeClr/@val") == ["bg1"]
    with ZipFile(tmp_path / "a.pptx") as file:
        assert len(set(file.namelist())) == len(file.namelist())
        assert not any(b"Another client" in file.read(name) for name in file.namelist())


def test_a_template_with_only_a_blank_layout_still_gets_titles(slides_of, tmp_path):
    presentation = Presentation()
    for layout in [x for x in presentation.slide_layouts if x.name != "Blank"]:
        presentation.slide_layouts.remove(layout)
    presentation.save(path := tmp_path / "blank.pptx")
    assert texts(slides_of(bars(["a"]), template=path)[0])[0] == "A finding"


def test_what_is_no_template_is_refused_and_no_template_is_overwritten(tmp_path):
    brief, path = b.Brief(OVERVIEW, []), tmp_path / "a.pptx"
    (old := tmp_path / "old.ppt").write_bytes(b"\xd0\xcf\x11\xe0")
    openpyxl.Workbook().save(sheet := tmp_path / "book.xlsx")
    for wrong, message in [(old, "as .pptx or .potx"), (sheet, "as .pptx"), (path, "No such file")]:
        with pytest.raises(ToolkitError, match=message):
            write_slides(brief, path, wrong)
    with pytest.raises(ToolkitError, match=r"end the name with \.pptx"):
        write_slides(brief, old)
    Presentation().save(path)
    before = path.read_bytes()
    with pytest.raises(ToolkitError, match="is the template"):
        write_slides(brief, path, path)
    with listening():
        write_slides(brief, path)
    assert (tmp_path / "a.old-1.pptx").read_bytes() == before


def test_a_template_from_libreoffice_keeps_its_fonts_on_its_placeholders(slides_of, tmp_path):
    presentation = Presentation()
    master = presentation.slide_master.element
    master.remove(master.find(qn("p:txStyles")))
    for shape in (shape for layout in presentation.slide_layouts for shape in layout.placeholders):
        paragraph = shape.text_frame.paragraphs[0]._p
        font = Font(paragraph.get_or_add_endParaRPr())
        font.color.rgb = RGBColor(255, 255, 0)
    presentation.save(path := tmp_path / "saved.pptx")
    (slide,) = slides_of(b.Paragraph(b.Sentence.of("Said.")), template=path)
    colours = slide.element.xpath(".//a:r[a:t = 'Said.' or a:t = 'A finding']//a:srgbClr/@val")
    assert colours == ["FFFF00"] * 2
