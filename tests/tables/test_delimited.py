import csv
import io

import pytest

from tests.tables.build import content, notes
from toolkit.errors import ToolkitError
from toolkit.files import bundled
from toolkit.tables import plain_values, read_delimited, read_table

SAMPLE = content(read_table(bundled("data") / "reviews.xlsx"))


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")],
)
def test_the_sample_reads_the_same_however_it_is_saved(read_text, separator, encoding, line_end):
    rows = [["Reviews, autumn"], [], *SAMPLE[:9], [""] * 6, *SAMPLE[9:]]
    text = saved(rows, delimiter=separator, lineterminator=line_end)
    assert repr(content(read_text(text, encoding))) == repr(SAMPLE)


def test_russian_excel(read_text):
    frame = read_text("id;отзыв;сумма\r\n1;Хорошо, спасибо;1,5\r\n", "cp1251")
    assert content(frame) == [["id", "отзыв", "сумма"], [1, "Хорошо, спасибо", 1.5]]
    assert "read as cp1251" in notes(frame)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Très bien, la crème brûlée"),
        ("cp1252", "Não é bom, serviço péssimo"),
        ("cp1250", "Příliš žluťoučký kůň, děkuji"),
        ("cp1253", "Πολύ καλό προϊόν, ευχαριστώ πολύ"),
        ("cp932", "とても良い商品です。ありがとうございました。"),
    ],
)
def test_other_windows_code_pages(read_text, encoding, text):
    assert read_text(f"id;text\r\n1;{text}\r\n", encoding)["text"].tolist() == [text]


def test_utf8_is_seen_after_any_length_of_ascii(read_text):
    frame = read_text("id,text\n" + f"1,{'plain ' * 200}\n" * 2000 + "2,café\n")
    assert (frame["text"].iloc[-1], notes(frame)) == ("café", "")


def test_encoding_overrides(read_text):
    assert read_text("id,t\n1,Да\n", "koi8-r", encoding="koi8-r")["t"].tolist() == ["Да"]
    assert list(read_text("id,t\n1,a\n", "utf-8-sig", encoding="utf-8")) == ["id", "t"]
    for wrong in ("utf-8", "no-such-encoding"):
        with pytest.raises(ToolkitError, match=f"not {wrong} text"):
            read_text("id,t\n1,Да\n", "cp1251", encoding=wrong)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"], None),
        (["947871269024436488", "1"], None),
        (["+79161234567"], None),
        (["NA", "None", "null", "#N/A", " padded "], None),
        (["3.1", "3.10"], None),
        (["1,234", "2,500"], None),
        (["01/02/2026", "03/04/2026"], None),
        (["2026-09-01T10:00:00+02:00"], None),
        (["5", "", "7.0"], [5, None, 7]),
        (["1,5", "2,125"], [1.5, 2.125]),
        (["1.234,5", "-2,5"], [1234.5, -2.5]),
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1\xa0234,5"], [1234.5]),
        (["5", "n/a"], [5, "n/a"]),
        (["TRUE", "false"], [True, False]),
        (["01.02.2026", "13.02.2026 9:30"], ["2026-02-01", "2026-02-13T09:30:00"]),
        (["1/2/2026", "1/13/2026"], ["2026-01-02", "2026-01-13"]),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_values_are_typed_only_beyond_doubt(read_text, cells, expected, separator):
    frame = read_text(saved([["id", "value"], *enumerate(cells)], delimiter=separator))
    assert repr(plain_values(frame["value"])) == repr(expected or cells)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sep=|\r\na|b,c\r\n1|x,y\r\n", [["a", "b,c"], [1, "x,y"]]),
        ("a,b\r1,x\r", [["a", "b"], [1, "x"]]),
        ('a,b\n1,"x\r\n""y"""\n', [["a", "b"], [1, 'x\r\n"y"']]),
        ("a;price, EUR\n1;2,5\n", [["a", "price, EUR"], [1, 2.5]]),
        ("a,tags\n1,x;y\n2,z;w\n", [["a", "tags"], [1, "x;y"], [2, "z;w"]]),
        ("a,b\n1,x,\n2\n", [["a", "b"], [1, "x"], [2, None]]),
        ('a\tb\n1\t"Good" it is not\n', [["a", "b"], [1, '"Good" it is not']]),
        ("text\nGood, thanks\nBad, slow\n", [["text"], ["Good, thanks"], ["Bad, slow"]]),
        ('text\n"Good, thanks"\nBad; slow\n', [["text"], ["Good, thanks"], ["Bad; slow"]]),
        ('a, b\n1, "x, y"\n2, z\n', [["a", "b"], [1, "x, y"], [2, "z"]]),
        ("a,b\n1, x\n", [["a", "b"], [1, " x"]]),
        ("Good, or not?\nYes\nNo\n", [["Good, or not?"], ["Yes"], ["No"]]),
        ("amount\n1,5\n2,5\n", [["amount"], [1.5], [2.5]]),
    ],
)
def test_separators_and_quotes(read_text, text, expected):
    assert content(read_text(text)) == expected


def test_a_very_long_field_is_whole(read_text):
    assert len(read_text("t\n" + "a" * 1_000_000)["t"].iloc[0]) == 1_000_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,text,stars\n1,Good,5\n2,Bad, slow,1\n3,Fine,3\n", "row 3 has 4 cells"),
        ('id,text\n1,"Good\n2,Bad\n3,"Fine, really"\n', "a quote in row 2"),
        ('id,text\n1,Good\n2,"Bad, slo', "a quote in row 3"),
    ],
)
def test_rows_that_would_shift_or_merge_are_refused(read_text, text, cause):
    with pytest.raises(ToolkitError, match=cause):
        read_text(text)


def test_read_delimited_takes_a_file_literally(tmp_path):
    path = tmp_path / "export.txt"
    path.write_text("Title\nid:n\n1:\nTotal:2\nThe end\n", encoding="utf-8")
    frame = read_delimited(path, separator=":", header_row=2, skip_footer=1)
    assert content(frame) == [["id", "n"], ["1", None], ["Total", "2"]]


def test_stray_quotes_in_a_tsv_swallow_no_rows(read_text):
    texts = ['"Best ever', "fine", 'screen is 5"', "ok"]
    rows = "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert read_text(f"id\ttext\n{rows}")["text"].tolist() == texts


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1,2", "2,3", "3"], ["1,2", "2,3", "3"]),
        (";", ["1,2", "1,2,3", "2,4"], ["1,2", "1,2,3", "2,4"]),
        (",", ["1,2", "4,0", "3"], [1.2, 4, 3]),
    ],
)
def test_a_surveys_ticked_codes_are_no_decimals(read_text, separator, cells, expected):
    table = read_text(saved([["id", "ticked"], *enumerate(cells)], delimiter=separator))
    assert list(map(str, plain_values(table["ticked"]))) == list(map(str, expected))
