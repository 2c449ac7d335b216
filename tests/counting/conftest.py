import numpy as np
import pandas as pd
import pytest

from toolkit.counting import Answers

CODE = {"type": "enum", "values": ["late", "rude", "price", "other"]}
CODE["nets"] = {"late": "service", "rude": "service"}
TONE = {"type": "enum", "values": ["good", "bad"]}
FIELDS = {
    "code": CODE,
    "codes": {"type": "array", "items": CODE},
    "bad": {"type": "boolean"},
    "note": {"type": "string"},
    "mentions": {
        "type": "array",
        "items": {"type": "object", "properties": {"code": CODE, "tone": TONE}},
    },
}


@pytest.fixture
def answers():
    """Makes `Answers` of the given columns. Row numbers start at 2, as on a sheet."""

    def make(checks=None, audit=None, population=None, keys=None, **columns):
        frame = pd.DataFrame({"status": "done", **columns})
        fields = {name: spec for name, spec in FIELDS.items() if name in frame}
        checks = {next(iter(fields)): checks} if checks else {}
        return Answers(frame, fields, np.arange(len(frame)) + 2, checks, audit, population, keys)

    return make
