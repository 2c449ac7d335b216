import struct

import pandas as pd
import pyreadstat
import pytest

from toolkit.errors import ToolkitError, listening
from toolkit.tables import plain_values, read_table

LABELS = {1: "Awful", 5: "Superb", 99: "Don't know"}


@pytest.fixture
def survey(tmp_path):
    frame = pd.DataFrame(
        {"id": [1, 2, 3], "text": ["x" * 600, "Grusse", ""], "sat": [1, 3, 99], "wt": [1, 2, 0.5]}
    )
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "survey.sav",
        column_labels={"sat": "How was it?"},
        variable_value_labels={"sat": LABELS},
        missing_ranges={"sat": [99]},
    )
    return path


def test_labels_keep_their_numbers_and_missing_values_are_named(survey):
    with listening() as heard:
        table = read_table(survey)
    assert plain_values(table["sat"]) == ["Awful", 3, None]
    assert table.attrs["source"]["value_labels"] == {"sat": {v: k for k, v in LABELS.items()}}
    (note,) = heard
    assert note.endswith('are read as blank: "Don\'t know" in sat (1).')


def test_the_files_weight_is_named(survey):
    data = bytearray(survey.read_bytes())
    (last_record,) = struct.unpack_from("<i", data, 68)
    struct.pack_into("<i", data, 76, last_record)
    survey.write_bytes(data)
    with listening() as heard:
        read_table(survey)
    assert "Figures are unweighted unless you use weight='wt'." in heard[-1]


def test_an_encoding_overrules_the_one_that_the_file_declares(survey):
    survey.write_bytes(survey.read_bytes().replace(b"Grusse", "Grüßen".encode("cp1252")))
    with listening():
        assert read_table(survey, encoding="cp1252")["text"].iloc[1] == "Grüßen"
    for encoding in (None, "no-such-encoding"):
        with pytest.raises(ToolkitError, match="Choose the right encoding="):
            read_table(survey, encoding=encoding)
