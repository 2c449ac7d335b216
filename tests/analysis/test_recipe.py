import json

import numpy as np
import pandas as pd
import pytest

import toolkit
from tests.provider import KEY


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": ["txet"]}, "Did you mean 'text'"),
        ({"columns": []}, "at least one column"),
        ({"columns": [["text"]]}, "columns must be"),
        ({"passthrough": "nope"}, "Unknown column 'nope'"),
        ({"group_by": "text:decade"}, "Unknown period"),
        ({"redact": "other"}, "not among the columns to send"),
        ({"preset": "sentimental"}, "Did you mean 'sentiment'"),
        ({"model": None}, "Name a model"),
        ({"model": "gpt-4.1-mini"}, "set OPENAI_API_KEY"),
        ({"max_group_rows": 0}, "max_group_rows"),
    ],
)
def test_bad_settings_are_refused_before_any_call(provider, echo, rows, settings, message):
    with pytest.raises(toolkit.ToolkitError, match=message) as caught:
        echo(**settings).run(rows(1).assign(other=1))
    assert not isinstance(caught.value, toolkit.RunStopped)
    assert not provider.requests


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("absent.xlsx", {}, "absent.xlsx"),
        ([{"text": "a"}], {}, "a DataFrame or a path"),
        (pd.DataFrame({"text": ["a"]}), {"limit": -1}, "limit"),
        (pd.DataFrame({"text": ["a"]}), {"max_usd": float("nan")}, "max_usd"),
    ],
)
def test_bad_arguments_are_refused(echo, table, options, message):
    with pytest.raises(toolkit.ToolkitError, match=message):
        echo().run(table, **options)


def test_a_saved_analysis_is_whole_and_holds_no_key(provider, echo, tmp_path):
    model = provider.model(prices=(1, 2), temperature=0.5)
    analysis = echo(model=model, group_by="date:month", redact="text", language="Русский")
    path = analysis.save(tmp_path / "a.json")
    assert KEY not in path.read_text(encoding="utf-8") + repr(analysis)
    assert toolkit.Analysis.load(path) == analysis
    assert toolkit.Analysis.load(path, api_key="again").model.key() == "again"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "Upgrade Rowsight"), ({"colums": []}, "Did you mean 'columns'")],
)
def test_a_saved_analysis_is_checked(echo, tmp_path, change, message):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(echo().to_dict() | change), encoding="utf-8")
    with pytest.raises(toolkit.ToolkitError, match=message):
        toolkit.Analysis.load(path)


def test_numpy_numbers_are_settings_like_any_other(echo, rows, provider):
    fifty = np.int64(50)
    analysis = echo(model=provider.model(max_tokens=fifty), max_group_rows=fifty)
    assert toolkit.open_run(analysis.run(rows(2), limit=fifty).run_id).counts["done"] == 2


@pytest.mark.parametrize("model", ["gpt-4.1-mini", toolkit.Model("gpt-4.1-mini")])
def test_a_model_given_in_third_place_is_explained(model):
    with pytest.raises(toolkit.ToolkitError, match=r"third argument, .* is `passthrough`"):
        toolkit.Analysis("sentiment", ["text"], model)
