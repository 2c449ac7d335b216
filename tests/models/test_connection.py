import asyncio
import itertools
import ssl
from contextlib import closing

import pytest
import trustme

import toolkit
from tests.models.batch_api import BatchApi
from tests.provider import KEY, Provider, Reply, error
from toolkit.models import Meter, Request, embed, list_models
from toolkit.models.connection import Connection
from toolkit.models.requests import RequestBuilder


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


def test_other_addresses_go_through_the_proxy(provider, proxy, echo, rows):
    echo(model=provider.model(base_url="http://gateway.invalid/v1")).run(rows(1))
    assert proxy.seen == ["http://gateway.invalid/v1/chat/completions"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_never_uses_the_proxy(provider, proxy, echo, rows, host):
    model, api = (
        provider.model(base_url=provider.url.replace("127.0.0.1", host)),
        BatchApi(provider),
    )
    provider.routes["/v1/embeddings"] = lambda request: Reply({"data": [{"embedding": [1, 0]}]})
    assert echo(model=model).run(rows(3), batch=True).counts["done"] == 3
    assert list_models(model)
    assert asyncio.run(embed(["a"], "own", model, Meter(model))).shape == (1, 2)
    assert (len(provider.requests), api.sizes, proxy.seen) == (1, [2], [])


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
    provider.routes["/v1/models"] = lambda request: Reply({"data": [{"id": "models/gemini"}]})
    assert list_models(provider.model()) == ["gemini"]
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
        builder = RequestBuilder(toolkit.Model("m", base_url=url), capped=False)
        return builder.body(Request([], schema))

    assert body("https://api.openai.com/v1")["store"] is False
    assert body("https://api.deepseek.com")["response_format"] == {"type": "json_object"}
    assert body("https://openrouter.ai/api/v1")["plugins"][0]["enabled"] is False
    assert body("https://api.anthropic.com/v1")["response_format"]["type"] == "json_schema"
    assert "maximum" not in str(body("https://api.anthropic.com/v1"))
    assert "maximum" not in str(body("https://example.openai.azure.com/openai/v1"))


@pytest.mark.parametrize(
    ("pasted", "path"),
    [
        ("", "/chat/completions"),
        ("/", "/chat/completions"),
        ("/v1/chat/completions/", "/v1/chat/completions"),
        (
            "/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_an_address_is_taken_as_it_is_pasted(provider, echo, rows, pasted, path):
    provider.routes = {"": provider.routes["/v1/chat/completions"]}
    model = provider.model(base_url=provider.url.removesuffix("/v1") + pasted)
    assert echo(model=model).run(rows(1)).counts["done"] == 1
    (request,) = provider.requests
    assert request.path == path
    assert request.headers.get("api-key") == (KEY if "deployments" in path else None)


@pytest.mark.parametrize("pasted", ["/", "/openai/responses?api-version=2", "/openai/v1/responses"])
def test_an_azure_resource_leads_to_its_chat_endpoint(pasted):
    resource = "https://example.openai.azure.com"
    assert toolkit.Model("m", resource + pasted).address == f"{resource}/openai/v1"


def test_only_anthropic_gets_its_own_headers():
    async def headers(url):
        async with Connection(toolkit.Model("m", url, KEY)) as connection:
            return await connection._key_headers()

    assert asyncio.run(headers("https://api.anthropic.com"))["x-api-key"] == KEY
    assert [*asyncio.run(headers("https://api.anthropic.com.example"))] == ["Authorization"]


def test_a_key_function_gives_each_call_a_fresh_token_that_reaches_no_message(provider, echo, rows):
    tokens = (f"token/{number:04}" for number in itertools.count())
    analysis, answer = (
        echo(model=provider.model(api_key=tokens.__next__, concurrency=1)),
        provider.script,
    )

    def script(request):
        sent = [earlier.headers["authorization"] for earlier in provider.requests]
        return error(401, f"Expired: {sent}") if "row 2" in request.prompt else answer(request)

    provider.script = script
    with pytest.raises(toolkit.RunStopped, match=r"Bearer \[key\]") as stop:
        analysis.run(rows(3))
    assert "token/" not in str(stop.value)
    assert len({r.headers["authorization"] for r in provider.requests}) == len(provider.requests)


def test_a_key_function_that_fails_in_mid_run_stops_it(provider, echo, rows):
    def token():
        if provider.requests:
            raise OSError("secret")
        return KEY

    with pytest.raises(toolkit.RunStopped, match=r"gave no token \(OSError\)") as stop:
        echo(model=provider.model(api_key=token)).run(rows(20))
    assert "secret" not in str(stop.value)


def test_a_bad_ca_file_is_no_raw_exception(provider, echo, rows, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(toolkit.RunStopped, match="SSL_CERT_FILE"):
        echo().run(rows(1))


def test_extra_is_sent_and_keyed_and_never_dropped(provider, echo, rows):
    extra = {"reasoning_effort": "low", "provider": {"order": ["a"]}}
    for settings in (None, {}, extra, dict(reversed(extra.items()))):
        echo(model=provider.model(extra=settings)).run(rows(1))
    assert [r.body.get("provider") for r in provider.requests] == [None, {"order": ["a"]}]
    assert "extra" not in provider.model().to_dict()
    analysis = echo(model=provider.model(extra={"store": True}))
    provider.script = lambda r: error(400, "Unknown: store") if "store" in r.body else None
    assert analysis.start(rows(1)).wait().counts["error"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": 0},
        {"timeout": "5"},
        {"prices": (1,)},
        {"extra": {"max_tokens": 9}},
        {"extra": {"a": {1}}},
        {"api_key": 5},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(toolkit.ToolkitError, match=next(iter(settings))):
        toolkit.Model("m", **settings)


def test_a_cancel_that_comes_with_the_reply_is_not_lost(provider):
    async def poll():
        task = asyncio.current_task()
        async with Connection(provider.model()) as connection:
            send = connection.send

            async def send_and_cancel(*request):
                response = await send(*request)
                task.cancel()
                return response

            connection.send = send_and_cancel
            await connection.fetch("get", "models", str, tries=1, seconds=60)
            await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(poll())
