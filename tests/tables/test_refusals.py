import gzip
import random
import zipfile
from contextlib import suppress

import pandas as pd
import pytest

from tests.tables.build import packed, repack, workbook, xlsb
from toolkit.errors import ToolkitError
from toolkit.files import bundled
from toolkit.tables import limits, read_table

SAMPLE = (bundled("data") / "reviews.xlsx").read_bytes()
ROWS = [["a", "b"], *([number, "x"] for number in range(60))]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.xlsx", b"", "it is empty"),
        ("a.csv", b"", "it is empty"),
        ("a.csv", b"\r\n,,\r\n", "no data rows"),
        ("a.jsonl", b"\n", "no data rows"),
        ("a.xlsx", SAMPLE[:5000], "damaged"),
        ("a.parquet", b"PAR1\x15\x04cut short", "damaged"),
        ("a.xlsx", b"id,text\n1,Good\n", r"rename it to end in \.csv"),
        ("a.csv", SAMPLE, r"Rename it to end in \.xlsx"),
        ("a.xls", b"\n<html><table></table></html>", "a web page with no table"),
        ("a.csv", b"<!DOCTYPE html><p>Sign in", "a web page"),
        ("a.sav", b"$FL2 cut short", "damaged"),
        ("a.json", b'[{"a": 1}, 2]', "item 2 is not an object"),
        ("a.xlsx", b"%PDF-1.7", "a PDF"),
        ("a.csv.gz", gzip.compress(b"a,b"), "compressed"),
        ("a.csv", random.Random(0).randbytes(5000), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ToolkitError, match=f"Cannot read .*{name}: .*{cause}"):
        read_table(tmp_path / name)


def test_a_missing_file_a_folder_and_another_zip(tmp_path):
    for path in (tmp_path / "none.csv", tmp_path):
        with pytest.raises(ToolkitError, match="Check the path"):
            read_table(path)
    with pytest.raises(ToolkitError, match="damaged"):
        read_table(packed(tmp_path / "a.xlsx", {"word/document.xml": "<a/>"}))


def test_a_sheet_that_is_cut_short_is_not_read_in_part(tmp_path):
    path = workbook(tmp_path / "a.xlsx", ROWS)
    repack(path, lambda name, xml: xml.partition(b'<row r="30"')[0] if "sheet1" in name else xml)
    with pytest.raises(ToolkitError, match="damaged"):
        read_table(path)


def test_random_damage_raises_no_foreign_error(tmp_path):
    rng, path = random.Random(0), tmp_path / "a.xlsx"
    refused = 100
    for _ in range(100):
        data = bytearray(SAMPLE)
        data[rng.randrange(len(data))] ^= 0xFF
        path.write_bytes(data)
        with suppress(ToolkitError):
            assert read_table(path).shape == (40, 6)
            refused -= 1
    assert refused > 50


def test_a_stray_cell_far_from_the_table_is_refused(tmp_path, resave):
    path = workbook(tmp_path / "a.xlsx", [["a"], [1], {"AZ": "stray"}])
    repack(path, lambda _, xml: xml.replace(b'r="3"', b'r="900000"').replace(b"AZ3", b"AZ900000"))
    for file in (path, resave(path, "ods"), xlsb(tmp_path / "a.xlsb", ROWS, (899_999, 51))):
        with pytest.raises(ToolkitError, match="900,000 rows by 52 columns"):
            read_table(file)


@pytest.mark.parametrize("cell", [b'<c r="AZ900000" s="0"/>', b'<c r="AZ900000" s="0"></c>'])
def test_formatting_far_from_the_table_does_not_count(tmp_path, cell):
    path, end = workbook(tmp_path / "a.xlsx", ROWS), b"</sheetData>"
    repack(path, lambda _, xml: xml.replace(end, b'<row r="900000">' + cell + b"</row>" + end))
    assert len(read_table(path)) == 60


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [
        *(("MAX_CELLS", suffix) for suffix in ("xlsx", "csv", "jsonl", "parquet")),
        ("MAX_FILE_BYTES", "csv"),
        ("MAX_UNPACKED_BYTES", "xlsx"),
        ("MAX_UNPACKED_BYTES", "parquet"),
    ],
)
def test_each_limit_is_enforced(tmp_path, monkeypatch, limit, suffix):
    frame, path = pd.DataFrame(ROWS[1:], columns=ROWS[0]), tmp_path / f"a.{suffix}"
    {
        "xlsx": lambda: workbook(path, ROWS),
        "csv": lambda: frame.to_csv(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
    }[suffix]()
    assert len(read_table(path)) == 60
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(ToolkitError, match="the limit"):
        read_table(path)


def test_one_very_wide_row_counts_for_all(read_text):
    with pytest.raises(ToolkitError, match="25,000,000 cells"):
        read_text("a,b\n" + "1,2\n" * 3000 + "," * 10_000)


def test_commas_inside_quotes_are_no_cells(read_text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    assert len(read_text('a,b\n1,"' + "x, " * 500 + '"\n')) == 1


@pytest.mark.parametrize("part", ["content.xml", "encrypted-package"])
def test_an_ods_with_a_password_says_so(tmp_path, part):
    entry = f'<m:file-entry m:full-path="{part}"><m:encryption-data/></m:file-entry>'
    with zipfile.ZipFile(path := tmp_path / "locked.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f'<m:manifest xmlns:m="m">{entry}</m:manifest>')
        archive.writestr(part, bytes(range(256)))
    with pytest.raises(ToolkitError, match=r"it is password-protected\."):
        read_table(path)
