import ssl
from contextlib import closing

import pytest
import trustme

import toolkit
from tests.provider import KEY, Provider, error
from toolkit.models import Request, list_models
from toolkit.models.requests import Requests


@pytest.fixture
def other():
    with closing(Provider()) as provider:
        yield provider


def test_openai_variables_go_to_their_own_address_only(ambient, other, echo, rows, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: private-header")
    echo(model="mock").run(rows(1))
    echo(model=toolkit.Model("mock", base_url=other.url)).run(rows(1))
    for secret in (KEY, "private-org", "private-project", "private-header"):
        assert secret in str(ambient.requests[0].headers)
        assert secret not in str(other.requests[0].headers)


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
def test_proxy_variables_are_obeyed(provider, other, echo, rows, monkeypatch, no_proxy):
    for case in (str.lower, str.upper):
        monkeypatch.setenv(case("http_proxy"), other.url.removesuffix("/v1"))
        monkeypatch.setenv(case("no_proxy"), no_proxy)
    echo().run(rows(1))
    assert (len(provider.requests), len(other.requests)) == ((1, 0) if no_proxy else (0, 1))


def test_a_companys_ca_file_is_trusted(echo, rows, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Provider(tls)) as secure:
        with pytest.raises(toolkit.RunStopped, match="SSL_CERT_FILE"):
            echo(model=secure.model()).run(rows(1))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert echo(model=secure.model()).run(rows(1)).counts["done"] == 1


def test_models_are_listed(provider):
    assert list_models(provider.model()) == ["gpt-4.1-mini", "mock"]
    provider.routes["/v1/models"] = lambda request: error(401, f"Bad key {KEY}")
    with pytest.raises(toolkit.ToolkitError, match=r"Bad key \[key\]"):
        list_models(provider.model())


@pytest.mark.parametrize("url", ["localhost:1/v1", "http://me:pw@localhost/v1", "http://x/?key=pw"])
def test_an_address_that_is_malformed_or_holds_a_secret_is_refused(url):
    with pytest.raises(toolkit.ToolkitError, match="base_url") as caught:
        toolkit.Model("mock", base_url=url)
    assert "pw" not in str(caught.value)


def test_known_providers_get_their_quirks():
    def body(url):
        schema = toolkit.load_preset("sentiment").schema
        return Requests(toolkit.Model("m", base_url=url), capped=False).body(Request([], schema))

    assert body("https://api.openai.com/v1")["store"] is False
    assert body("https://api.deepseek.com")["response_format"] == {"type": "json_object"}
    assert body("https://openrouter.ai/api/v1")["plugins"][0]["enabled"] is False
    assert "maximum" not in str(body("https://example.openai.azure.com/openai/v1"))
