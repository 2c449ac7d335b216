import dataclasses
import inspect
import json
import pickle
from typing import Annotated
from urllib.parse import quote, quote_plus

import numpy as np
import pydantic
import pytest

from toolkit import ToolkitError
from toolkit.config import (
    Number,
    Settings,
    Whole,
    expand_env,
    read_config,
    scrub,
    settings_class,
    validated,
)


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding=encoding)
    return read_config(tmp_path / name)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_a_byte_order_mark_is_no_part_of_the_text(tmp_path, name):
    assert read(tmp_path, name, '{"é": [1, "${KEY}"]}', "utf-8-sig") == {"é": [1, "${KEY}"]}


def test_yaml_values_stay_as_they_are_typed(tmp_path):
    config = read(tmp_path, "a.yml", "on: [01, NO, 12:30, 2026-01-31, 1_0, -7, 2.5, True, null]")
    assert config == {"on": ["01", "NO", "12:30", "2026-01-31", "1_0", -7, 2.5, True, None]}


def test_a_merged_key_may_be_overridden(tmp_path):
    config = read(tmp_path, "a.yaml", "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\nc:")
    assert (config["b"], config["c"]) == ({"x": 1, "y": 3}, None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\nb:\n  c: 1\n  c: 2", "a.yaml, line 4: .*'c' is given twice"),
        ("a.json", '{"a": 1, "a": 2}', "a.json: the key 'a' is given twice"),
        ("a.yaml", "a: 1\nb: c: d", "a.yaml, line 2: bad YAML"),
        ("a.json", '{"a": 1,\n}', r"a.json, line \d: bad JSON"),
        ("a.yaml", "a: !!python/name:print", "line 1: bad YAML"),
        ("a.yaml", "- 1", "must hold an object"),
        ("a.yaml", "", "must hold an object"),
        ("a.json", "[" * 5000, "Cannot read"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    with pytest.raises(ToolkitError, match=message):
        read(tmp_path, name, text)


def test_a_missing_file_and_another_encoding_are_named(tmp_path):
    with pytest.raises(ToolkitError, match=r"Cannot read .*none\.yaml"):
        read_config(tmp_path / "none.yaml")
    with pytest.raises(ToolkitError, match="Save it as UTF-8"):
        read(tmp_path, "a.yaml", "a: é", "cp1252")


def test_variables_are_expanded_once(monkeypatch):
    monkeypatch.setenv("OUTER", "${INNER}\\1")
    assert expand_env("a ${OUTER} $OUTER") == "a ${INNER}\\1 $OUTER"
    with pytest.raises(ToolkitError, match="INNER is not set"):
        expand_env("${INNER}")


@pytest.mark.parametrize("echo", [str, quote, quote_plus, lambda text: json.dumps(text)[1:-1]])
def test_a_secret_is_hidden_however_it_is_echoed(monkeypatch, echo):
    monkeypatch.setenv("KEY", 'k3y/+é "=\\')
    assert scrub(f"bad key {echo(expand_env('${KEY}'))}!") == "bad key ${KEY}!"


def test_url_passwords_are_hidden(monkeypatch):
    assert scrub("at postgresql://ann:p@ss@db/x.") == "at postgresql://ann:***@db/x."
    assert scrub("http://shop:80/?to=a@b.org") == "http://shop:80/?to=a@b.org"
    monkeypatch.setenv("DB", "postgresql://ann:open%20sesame@db/x")
    expand_env("${DB}")
    assert scrub("wrong password: open sesame") == "wrong password: ${DB}"


@settings_class
class Oven:
    name: str
    key: str | None = dataclasses.field(default=None, repr=False)
    _: dataclasses.KW_ONLY
    heat: Annotated[Number, pydantic.Field(gt=0)] = 180
    trays: Whole | None = None


class Kitchen(Settings):
    ovens: dict[str, Oven | None] = pydantic.Field(default={})


def test_a_settings_class_is_an_ordinary_frozen_dataclass():
    oven = Oven("big", "s3cret", heat=np.float32(200), trays=np.int64(2))
    assert repr(oven) == "Oven(name='big', heat=200.0, trays=2)"
    assert pickle.loads(pickle.dumps(oven)) == oven
    assert list(inspect.signature(Oven).parameters) == ["name", "key", "heat", "trays"]
    assert validated(Kitchen, {"ovens": {"a": oven}}, "k").ovens == {"a": oven}
    with pytest.raises(ToolkitError, match="'heat' should be greater than 0"):
        dataclasses.replace(oven, heat=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Oven(5), "Oven: the setting 'name' should be a valid string.$"),
        (lambda: Oven(), "'name' is missing"),
        (lambda: Oven("a", "b", 3), "too many values"),
        (lambda: Oven("a", name="b"), "too many values"),
        (lambda: Oven("a", tray=1), r"'tray' is unknown. Did you mean 'trays'\?$"),
        (lambda: Oven("a", trays=True), "'trays' should be a number"),
        (lambda: Oven("a", heat=float("nan")), "'heat' should be a finite number"),
        (lambda: validated(Kitchen, {"oven": 1}, "k"), "k: the key 'oven' .* mean 'ovens'"),
        (lambda: validated(Oven, {"name": "a", "zz": 1}, "k"), "Choose from 'name', .*'trays'.$"),
        (
            lambda: validated(Kitchen, {"ovens": {"a": {"name": "a", "haet": 1}}}, "k"),
            "'ovens.a.haet' is unknown. Did you mean 'heat'",
        ),
    ],
)
def test_a_faulty_setting_is_named(make, message):
    with pytest.raises(ToolkitError, match=message):
        make()
