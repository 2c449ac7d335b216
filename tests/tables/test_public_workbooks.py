import json

import pytest
from openpyxl.utils.cell import column_index_from_string, coordinate_from_string
from python_calamine import CalamineWorkbook

from tests.tables.build import notes
from toolkit.errors import ToolkitError
from toolkit.tables import plain_values, read_table


@pytest.fixture(params=range(18))
def case(request, shared):
    manifest = json.loads((shared / "workbooks/manifest.json").read_text(encoding="utf-8"))
    entry = manifest["files"][request.param]
    return shared / "workbooks" / entry["file"], entry["expected"]


def test_a_public_workbook_is_read_as_its_manifest_says(case):
    path, expected = case
    if expected["outcome"] == "refuse":
        cause = "password-protected" if "password" in expected["reason"] else "no data rows"
        with pytest.raises(ToolkitError, match=cause):
            read_table(path)
        return
    frame = read_table(path, expected["sheet"] if "only_when_sheet_named" in expected else None)
    source, header_row = frame.attrs["source"], expected["header_row"]
    assert source["sheet"] == expected["sheet"]
    assert source["header_row"] == (header_row[-1] if isinstance(header_row, list) else header_row)
    assert frame.columns.is_unique
    for name, header in zip(frame.columns, expected["headers"], strict=True):
        assert name == header or (expected["headers"].count(header) > 1 or not header)
    assert len(frame) == expected["data_rows"]
    assert frame.index[[0, -1]].tolist() == [expected["first_data_row"], expected["last_data_row"]]
    used = _used_columns(path, expected)
    for address, value in expected["spot_cells"].items():
        letters, row = coordinate_from_string(address)
        column = frame.iloc[:, used.index(column_index_from_string(letters))]
        found = plain_values(column.loc[[row]])[0]
        assert (found, type(found)) == (value, type(value))


def _used_columns(path, expected):
    with CalamineWorkbook.from_path(path) as book:
        sheet = book.get_sheet_by_name(expected["sheet"], load_merged_cells=False)
    rows = sheet.to_python(False, preserve_errors=True)[: expected["last_data_row"]]
    start = expected["header_row"] if isinstance(expected["header_row"], int) else 3
    columns = enumerate(zip(*rows[start - 1 :], strict=True), 1)
    return [number for number, cells in columns if any(cell != "" for cell in cells)]


def test_a_hidden_sheet_is_named_and_not_read(shared):
    with pytest.raises(ToolkitError, match=r"no data rows in 'Sheet2'.*hidden.*'test\.csv'"):
        read_table(shared / "workbooks/edr__Test_Excel_Dataset.xlsx")


def test_only_formulas_without_a_value_are_reported(shared):
    assert "'C2'" in notes(read_table(shared / "workbooks/readxl__missing-v-node-xlsx.xlsx"))
    assert notes(read_table(shared / "workbooks/poi__InlineStrings.xlsx")) == ""


@pytest.mark.parametrize("name", ["poi__password.xls", "calamine__pass_protected.xlsx"])
def test_a_password_is_named_under_another_suffix(shared, tmp_path, name):
    path = tmp_path / "LOCKED.XLSM"
    path.write_bytes((shared / "workbooks" / name).read_bytes())
    with pytest.raises(ToolkitError, match="password-protected"):
        read_table(path)
