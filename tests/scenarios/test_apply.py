import pytest

from tests.scenarios.shelf import AWKWARD, TEXT, applying
from toolkit import ToolkitError, ToolkitWarning
from toolkit.errors import listening

HOSTS = [{"host": "a", "other": 1}, {"host": "b"}, {"host": "a"}]


@pytest.fixture
def ports(shelf, server):
    """Makes the step `ports`: host a has two, and any other none."""
    found = [{"port": 22, "note": "x"}, {"port": 80}]
    server.answer = lambda request: found if request.params["h"] == ["a"] else []
    return lambda **more: shelf.fetch(
        "ports", {"h": "%(h)s"}, apply=applying("hosts", "host", "h") | more
    )


def test_each_row_is_a_call_and_results_keep_the_order(shelf, server, ports):
    ports()
    once = [
        {"port": 22, "note": "x", "applied_h": "a"},
        {"port": 80, "note": None, "applied_h": "a"},
    ]
    assert shelf.rows("ports", hosts=HOSTS) == once * 2
    assert len(server.requests) == 3


@pytest.mark.parametrize(("fields", "kept"), [(["applied_h"], [22]), (["note"], [22, 80])])
def test_the_first_row_of_each_combination_is_kept(shelf, ports, fields, kept):
    ports(output_unique_fields=fields)
    frame = shelf.library.run_step("ports", {"__outervision__": {"hosts": HOSTS}})
    assert (list(frame["port"]), frame["port"].dtype) == (kept, "int64")


def test_a_unique_field_that_no_row_has(shelf, ports):
    ports(output_unique_fields=["prot"])
    with pytest.raises(ToolkitError, match="Did you mean 'port'"):
        shelf.rows("ports", hosts=HOSTS)


def test_no_rows_or_a_missing_column_make_no_call(shelf, server, ports):
    ports()
    with pytest.warns(ToolkitWarning, match="'hosts' is empty"):
        assert shelf.rows("ports", hosts=[]) == []
    with pytest.raises(ToolkitError, match="Row 4 of 'hosts' has no column 'host'"):
        shelf.rows("ports", hosts=[*HOSTS, {"other": 2}])
    with pytest.raises(ToolkitError, match="needs the data set 'hosts'"):
        shelf.rows("ports")
    assert not server.requests


def test_one_failed_call_fails_the_step(shelf, server, ports):
    ports()
    server.answer = lambda request: (404, {}) if request.params["h"] == ["b"] else []
    with pytest.raises(ToolkitError, match=r"Row 2 of 'hosts': .*404"):
        shelf.rows("ports", hosts=HOSTS)


def test_a_pattern_and_its_names(shelf):
    names = "%(__pattern_data__)s.%(__pattern_column__)s as %(__pattern_as__)s"
    block = applying("%(set)s", "a.b", "v", pattern=names + ": %(__pattern_value__)s%% %(set)s")
    shelf.sql("echo", "SELECT %(v)s AS v", {"set": TEXT}, apply=block)
    made = "d.a.b as v: %(set)s%%% d"
    rows = shelf.rows("echo", {"set": "d"}, d=[{"a.b": "%(set)s%%"}])
    assert rows == [{"v": made, "applied_v": made}]


def test_a_cell_stays_a_value_in_a_pattern_of_json(shelf, server):
    pattern = '{"bare": %(__pattern_value__)s, "quoted": "<%(__pattern_value__)s>"}'
    shelf.fetch("echo", "%(v)x", apply=applying("d", "c", "v", pattern=pattern))
    rows = shelf.rows("echo", d=[{"c": value} for value in AWKWARD])
    assert [(row["bare"], row["quoted"]) for row in rows] == [(v, f"<{v}>") for v in AWKWARD]


def test_a_listener_hears_the_warnings_of_applied_calls(shelf, server):
    server.answer = lambda request: {"next": "/2"}
    shelf.fetch("echo", {"h": "%(h)s"}, apply=applying("hosts", "host", "h"))
    with listening() as heard:
        shelf.rows("echo", hosts=HOSTS)
    assert ["has more pages" in message for message in heard] == [True]
