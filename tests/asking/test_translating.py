"""`findings(translate=...)`."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import toolkit
from tests.provider import error
from tests.reader import Reader
from tests.store.test_erasing import holding
from toolkit import ToolkitError, ToolkitWarning
from toolkit.asking.translating import Translator
from toolkit.cli import app
from toolkit.store import user_store

TEXTS = [f"Unser {n}. Paket kam viel zu spät an." for n in range(11)]
TEXTS.append("The price was far too high for what we got.")


@pytest.fixture
def result(provider):
    provider.script = lambda request: {
        "code": "Paket" if "Paket" in request.data["text"] else "price"
    }
    book, table = toolkit.Codebook(["Paket", "price"]), pd.DataFrame({"text": TEXTS})
    result = toolkit.Analysis(book, "text", "text", model=provider.model()).start(table).result()
    provider.requests.clear()
    provider.script = lambda request: {
        "translation": request.data["quote"].replace("kam viel zu spät an", "came <late>")
    }
    return result


def quotes_in(found):
    blocks = (block for section in found.brief.sections for block in section.blocks)
    return [quote for block in blocks for quote in getattr(block, "quotes", ())]


def test_only_the_shown_quotes_are_sent_once_and_to_the_named_model(result, provider):
    model = provider.model("translator", prices=(1, 2))
    found = result.findings(translate=model, max_usd=1)
    quotes = quotes_in(found)
    sent = {request.data["quote"] for request in provider.requests}
    assert sent == {quote.text for quote in quotes}
    assert {(r.body["model"], r.data["into"]) for r in provider.requests} == {
        ("translator", "English")
    }
    assert quotes and all(bool(quote.translation) == ("Paket" in quote.text) for quote in quotes)
    page = found._repr_html_()
    assert "Machine translation" in page
    assert "came &lt;late&gt;" in page
    assert "zu spät an" in page
    assert found.frame.equals(result.findings().frame)
    assert quotes_in(result.findings(translate=model)) == quotes
    assert len(provider.requests) == len(sent)
    toolkit.store.erase(result.run_id)
    assert holding("<late>") == []


def test_contact_details_are_masked_before_they_are_sent(provider):
    provider.script = lambda request: {"translation": f"Write to {request.data['quote'][-7:]}"}
    translate = Translator(provider.model(), None, user_store(), "run")
    assert translate(["Schreibt an jo@example.org"]) == ["Write to [email]"]


def test_a_translation_that_fails_leaves_the_brief_whole(result, provider):
    expected = quotes_in(result.findings())
    with pytest.warns(ToolkitWarning, match="not translated. The budget"):
        assert (
            quotes_in(result.findings(translate=provider.model(prices=(1, 2)), max_usd=0))
            == expected
        )
    provider.script = lambda request: error(401, "No.")
    with pytest.warns(ToolkitWarning, match="not translated. The API key was refused"):
        assert quotes_in(result.findings(translate=provider.model(), language="Thai")) == expected
    for options, message in [
        ({"translate": "local:match"}, "cannot translate"),
        ({"translate": True}, "must name a language model"),
        ({"language": "Thai"}, "needs a model to translate"),
    ]:
        with pytest.raises(ToolkitError, match=message):
            result.findings(**options)


def test_the_command_finds_themes_and_translates_within_one_budget(provider, tmp_path, monkeypatch):
    reader = Reader(provider)

    def script(request):
        if "quote" in request.data:
            return {"translation": f"In {request.data['into']}"}
        return {"code": "Delivery"} if "text" in request.data else reader(request)

    provider.script = script
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": [f"The parcel came {n} days late to us." for n in range(12)]}).to_csv(
        "in.csv"
    )
    words = "run in.csv --column text --discover codes.csv --language Dutch --brief brief.html"
    endpoint = f"--model mock --translate mock --base-url {provider.url} --max-usd 1"
    command = [*words.split(), *endpoint.split(), "--prices", "1", "2"]
    assert "--passthrough text" in CliRunner().invoke(app, command).stderr
    command.append("--keep-all")
    estimate = CliRunner().invoke(app, [*command, "--estimate"])
    assert "Finding them adds about" in estimate.stderr and not provider.requests
    ran = CliRunner().invoke(app, command)
    assert ran.exit_code == 0, ran.stderr
    assert "free text in Dutch" in provider.requests[0].prompt
    assert "In Dutch" in (tmp_path / "brief.html").read_text(encoding="utf-8")
