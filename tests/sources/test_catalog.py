import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.sources.api import Reply, melodi
from toolkit import ToolkitError, ToolkitWarning, sources


def test_a_real_catalogue_loads(shared, saved):
    catalog = sources.load(shared / "configs/datasources.yaml")
    assert len(catalog.names) == 40
    assert catalog.frame.loc["emploi.ds_flores", "table"] == "emploi_ds_flores"
    assert catalog.sources["emploi.bmo_2024"].preprocessor.base == "notebooks"
    assert "population.by_age" in repr(catalog) and "<table" in catalog._repr_html_()
    assert not saved.parent.exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"API": "x.z"}, "Unknown API 'x.z'. Did you mean 'x.y'"),
        ({"endpoint": "rows"}, "'endpoint' should start with /"),
        ({"description": " "}, "'description' cannot be blank"),
        ({"description": None}, "'description' is missing"),
        ({"type": "JsonExtracter"}, "Unknown type .*'JsonExtractor'"),
        ({"type": "NotebookExtractor"}, "NotebookExtractor is not supported"),
        ({"format": "pdf"}, "'format' should be 'json', 'csv'"),
        ({"format": "csv"}, "needs a FileExtractor"),
        ({"response_map": {"data": "a..b"}}, "'response_map.data' is not a JMESPath"),
        ({"extract_params": {"a": {"b": 1}}}, "'extract_params.a' should be a single value"),
        ({"load_params": {"header": -1}}, "'load_params.header' should be greater"),
        ({"extract_parms": {"a": 1}}, "'extract_parms' is unknown. Did you mean 'extract_params'"),
        ({"params": {"a": 1}}, "'params' is unknown. Did you mean 'extract_params'"),
        ({"Headers": {"a": 1}}, "Did you mean 'headers'"),
        ({"response_map": {"isLast": "a"}}, "Did you mean 'is_last'"),
        ({"load_params": {"seperator": ","}}, "Did you mean 'separator'"),
        ({"preprocessor": {}}, "'preprocessor.name' is missing"),
        ({"type": "PagedJsonExtractor"}, "'paging' is missing"),
        ({"type": "PagedJsonExtractor", "paging": {"style": "link"}}, "'response_map.next'"),
    ],
)
def test_a_bad_source_is_named_with_its_key(catalog, keys, message):
    with pytest.raises(ToolkitError, match=f"sources.yaml, source shop.a: .*{message}"):
        catalog(**keys)


def test_a_bad_api_or_name_is_refused(catalog, tmp_path):
    with pytest.raises(ToolkitError, match=r"API x\.y: the key 'throttle'"):
        catalog(api_keys={"throttle": 0})
    with pytest.raises(ToolkitError, match=r"Unknown source 'shop\.c'"):
        catalog().read("shop.c")
    (tmp_path / "up.yaml").write_text("APIs: {}\ndomains: {../up: {}}", encoding="utf-8")
    with pytest.raises(ToolkitError, match="may hold only letters"):
        sources.load("up.yaml")


def test_pages_are_saved_with_their_metadata(api, catalog, saved, metadata, capsys):
    api.answer = melodi(15)
    pages = list(catalog("MelodiExtractor").extract("shop.a"))
    assert [page[1:] for page in pages] == [
        (1, False, saved / "shop.a_1.json"),
        (2, True, saved / "shop.a_2.json"),
    ]
    assert all(json.loads(path.read_bytes()) == payload for payload, _, _, path in pages)
    expected = {"domain": "shop", "source": "a", "last_processed_page": 2, "complete": True}
    assert metadata().items() >= expected.items()
    assert metadata()["model"]["endpoint"] == "/rows"
    assert metadata()["pages"][1]["storage_info"]["file_name"] == "shop.a_2.json"
    assert "page 2" in "".join(capsys.readouterr())


def test_a_failed_run_keeps_its_own_pages_and_no_older_ones(api, catalog, saved, metadata):
    api.answer, api.faults = melodi(40), {6: Reply(status=400)}
    source = catalog("MelodiExtractor")
    source.read("shop.a")
    with pytest.raises(ToolkitError, match="HTTP 400"):
        source.read("shop.a")
    assert (metadata()["complete"], metadata()["errors"], len(metadata()["pages"])) == (False, 1, 1)
    assert {path.name for path in saved.glob("shop.a_?.json")} == {"shop.a_1.json"}


def test_a_run_is_incomplete_until_its_last_page(api, catalog, metadata):
    api.answer = melodi(40)
    source = catalog("MelodiExtractor")
    source.read("shop.a")
    pages = source.extract("shop.a")
    next(pages)
    assert not metadata()["complete"]
    pages.close()
    assert (metadata()["complete"], metadata()["last_processed_page"]) == (False, 1)


def test_reads_at_once_keep_their_own_rows_and_files(api, catalog, saved):
    api.answer = lambda request: f"shop\n{request.query['shop']}\n".encode()
    source, shops = catalog("FileExtractor", format="csv"), list("abcdabcd")
    with ThreadPoolExecutor(8) as pool:
        frames = pool.map(lambda shop: source.read("shop.a", {"shop": shop}), shops)
    assert [frame["shop"].item() for frame in frames] == shops
    assert sorted(path.read_bytes()[5:6] for path in saved.glob("*/*.csv")) == [
        b"a",
        b"b",
        b"c",
        b"d",
    ]


def test_one_failure_stops_no_other_source(api, catalog):
    api.faults = {1: Reply(status=404)}
    with pytest.warns(ToolkitWarning, match="These sources failed: shop"):
        report = catalog().extract_all()
    assert sorted(report["status"]) == ["done", "failed"]
    assert "HTTP 404" in "".join(report["error"])


def test_a_users_own_extractor(api, catalog, saved):
    class ByYear(sources.SourceExtractor):
        def extract(self):
            for year in (2025, 2026):
                yield self.get_json(params={"year": year}), year == 2026

    class Forgetful(sources.SourceExtractor):
        def extract(self):
            yield []

    api.answer = lambda request: request.query
    frame = catalog("ByYear", extract_params={"k": "v"}).read("shop.a")
    assert frame.to_dict("list") == {"k": ["v", "v"], "year": ["2025", "2026"]}
    assert (saved / "shop.a_2.json").exists()
    with pytest.raises(ToolkitError, match="yield payload, is_last"):
        catalog("Forgetful").read("shop.a")


def test_a_column_of_values_is_sent_as_a_list(api, catalog):
    ids = pd.Series([3, 4])
    catalog().read("shop.a", {"a": ids, "b": ids.unique(), "c": {5}})
    assert api.requests[0].path == "/rows?a=3&a=4&b=3&b=4&c=5"
    with pytest.raises(ToolkitError, match="'a' is an empty list"):
        catalog().read("shop.a", {"a": ids[:0]})
    with pytest.raises(ToolkitError, match="params: it should be an object"):
        catalog().read("shop.a", "a=1")


def test_a_key_typed_into_the_endpoint_is_not_saved(catalog, metadata):
    report = catalog(endpoint="/rows?n=1&ApiKey=typed&q=token").extract_all("shop.a")
    assert list(report["status"]) == ["done"]
    assert metadata()["model"]["endpoint"] == "/rows?n=1&ApiKey=***&q=token"
