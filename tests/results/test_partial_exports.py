import pytest

from tests.results.conftest import answered, mistaken, reviews
from toolkit.asking import Outcome
from toolkit.errors import listening
from toolkit.files import home
from toolkit.reporting.exports import joint_coverage
from toolkit.results import run_of

WRITERS = {
    "out.xlsx": lambda result, path: result.to_excel(path),
    "out.csv": lambda result, path: result.to_csv(path),
    "out.json": lambda result, path: result.to_json(path),
    "copy.csv": lambda result, path: result.add_to(path.with_name("in.csv"), path),
    "brief.html": lambda result, path: result.findings("shop").to_html(path),
    "tables.xlsx": lambda result, path: result.findings("shop").to_excel(path),
    "crosstab.xlsx": lambda result, path: result.crosstab("mood", "shop").to_excel(path),
}


@pytest.fixture
def source(tmp_path):
    reviews(20).to_csv(path := tmp_path / "in.csv", index=False)
    return path


def kept(source):
    return [path.read_bytes() for path in source.parent.glob("*.old-*")]


@pytest.mark.parametrize("name", WRITERS)
def test_trials_keep_the_full_export_once_and_then_replace_each_other(source, name):
    write, path = WRITERS[name], source.with_name(name)
    full = write(answered(source), path).read_bytes()
    with listening():
        for rows in ({"limit": 5}, {"limit": 5}, {"sample": 8}, {}):
            write(answered(source, rows=rows), path)
    assert kept(source) == [full]


def one_fails(text):
    return Outcome(None, error="No.") if text.endswith(" 3") else mistaken(text)


def filtered(result):
    result.frame = result.frame.head(4)
    return result


@pytest.mark.parametrize(
    "write_less",
    [
        lambda source, path: answered(source, one_fails).to_excel(path),
        lambda source, path: answered(source).to_excel(path, rows=iter([2, 3])),
        lambda source, path: filtered(answered(source)).to_excel(path),
    ],
)
def test_any_export_of_fewer_answers_keeps_the_full_one(source, write_less):
    full = answered(source).to_excel(path := source.with_name("out.xlsx")).read_bytes()
    with listening():
        write_less(source, path)
    assert kept(source) == [full]


def test_a_complete_run_on_a_shorter_file_replaces_the_export(source):
    answered(source).to_csv(path := source.with_name("out.csv"))
    reviews(10).to_csv(source, index=False)
    answered(source).to_csv(path)
    assert kept(source) == []


def test_an_export_with_an_empty_receipt_is_kept_from_a_trial(source):
    full = answered(source).to_csv(path := source.with_name("out.csv")).read_bytes()
    for receipt in (home() / "exports").iterdir():
        receipt.write_bytes(b"")
    with listening():
        answered(source, rows={"limit": 5}).to_csv(path)
    assert kept(source) == [full]


def test_a_scenarios_export_is_less_only_if_rows_failed():
    full, shorter = run_of(answered(reviews(20))), run_of(answered(reviews(10)))
    old = joint_coverage([full, full])
    assert joint_coverage([full, run_of(answered(reviews(20), one_fails))]).is_less_than(old)
    assert not joint_coverage([shorter, shorter]).is_less_than(old)
