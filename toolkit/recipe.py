"""Defines `Recipe`, which holds an analysis's settings, and the settings of the cheaper methods."""

from collections.abc import Hashable, Iterable
from dataclasses import KW_ONLY, asdict, dataclass, fields
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field

from toolkit.codebook import Codebook
from toolkit.config import Number, Whole, must_match, settings_class
from toolkit.embeddings import AUTO
from toolkit.errors import ToolkitError, check_format, check_number, unknown
from toolkit.files import StrPath
from toolkit.messages import Message, Option, bare
from toolkit.models import Model
from toolkit.presets import Preset, held_by, load_preset, values_of
from toolkit.withholding import with_masked_examples, without_unsent_sources

FORMAT = 1
MATCHER = "local:match"
OUR_COLUMNS = ("status", "warnings", "error", "row_number")

Columns = Hashable | Iterable[Hashable]
_Share = Annotated[Number, Field(gt=0, lt=1)]
_Seed = Annotated[Whole, Field(ge=0)]
_Name = Annotated[str, must_match(r"\S", "should name an encoder, such as 'auto'")]


@settings_class
class Cascade:
    """Settings for a cascade, in which a local classifier answers the easy rows.

    The classifier learns from the language model's answers. It is used only if it agrees with the
    model often enough on a random sample of rows (the audit).

    Args:
        agreement: The share of the table's rows whose final answer must be the one that the model
            would have given, in every field.
        confidence: The statistical confidence with which the audit must show that agreement.
        embeddings: How texts are turned into vectors for the classifier: "auto", a local encoder
            such as "minilm", or the name of an embedding model at the same provider as the
            analysis's model.
        seed: Random seed for the rows that the model is asked about.

    Example:
        toolkit.Analysis("sentiment_only", ["text"], model=model, cascade=toolkit.Cascade())
    """

    _: KW_ONLY
    agreement: _Share = 0.95
    confidence: _Share = 0.95
    embeddings: _Name = AUTO
    seed: _Seed = 0


@settings_class
class SemanticCache:
    """Settings for reusing the stored answer of a similar row, to save a request.

    Answers are reused only if they agree with the model's own answers often enough on a random
    sample of rows (the audit).

    Args:
        threshold: The lowest cosine similarity at which two rows match.
        max_entries: The most rows remembered for one model, prompt and schema.
        audit: The smallest share of the matched rows that is sent to the model anyway, to test the
            reused answers. 0 turns that test off.
        agreement: The share of matched rows that must have the answer the model would give. If
            the audit cannot show that with 95% confidence, no answer is reused.
        embeddings: How texts are turned into vectors to compare them: "auto", a local encoder such
            as "minilm", or the name of an embedding model at the same provider as the analysis's
            model.
        seed: Random seed for the rows that the audit draws.

    Example:
        toolkit.Analysis("sentiment", ["text"], model=model, semantic_cache=toolkit.SemanticCache())
    """

    _: KW_ONLY
    threshold: _Share = 0.95
    max_entries: Annotated[Whole, Field(ge=1)] = 10_000
    audit: Annotated[Number, Field(ge=0, lt=1)] = 0.1
    agreement: _Share = 0.9
    embeddings: _Name = AUTO
    seed: _Seed = 0


@settings_class
class Packing:
    """Settings for sending several rows in one request (a pack), to save money.

    Packs are used only if a random sample of rows gets the same answers when asked alone (the
    audit).

    Args:
        rows: The most rows in a request. Packs shrink if the audit fails.
        agreement: The share of rows that must get the same answer as if they were asked alone.
            Free text is not compared.
        confidence: The statistical confidence with which the audit must show that agreement.
        seed: Random seed for mixing the packs, and for the rows that the audit draws.

    Example:
        toolkit.Analysis("sentiment_only", ["text"], model=model, pack=toolkit.Packing(rows=20))
    """

    rows: Annotated[Whole, Field(ge=2, le=200)] = 20
    _: KW_ONLY
    agreement: _Share = 0.95
    confidence: _Share = 0.95
    seed: _Seed = 0


_SHORTCUTS = {"cascade": Cascade, "semantic_cache": SemanticCache, "pack": Packing}


@dataclass(init=False)
class Recipe:
    """The settings of an analysis: its prompt, its model, the columns to send, and other options.

    The subclass `Analysis` documents the arguments, and adds the methods that run it on a table.
    """

    preset: Preset
    columns: list[Hashable]
    passthrough: list[Hashable]
    group_by: list[Hashable]
    language: str | None
    model: Model
    redact: list[Hashable]
    max_group_rows: int
    cascade: Cascade | None
    semantic_cache: SemanticCache | None
    pack: Packing | None

    def __init__(
        self,
        preset: StrPath | Preset | Codebook,
        columns: Columns,
        passthrough: Columns = None,
        group_by: Columns = None,
        language: str | None = None,
        model: str | Model | None = None,
        *,
        redact: Columns = None,
        max_group_rows: int = 100_000,
        cascade: Cascade | None = None,
        semantic_cache: SemanticCache | None = None,
        pack: Packing | None = None,
    ) -> None:
        _check_model_is_named(model, passthrough)
        self.preset = preset.preset() if isinstance(preset, Codebook) else load_preset(preset)
        self.columns = column_list("columns", columns)
        self.passthrough = column_list("passthrough", passthrough)
        self.group_by = column_list("group_by", group_by)
        self.language = checked_language(language)
        self.model = model if isinstance(model, Model) else Model(model or "")
        self.redact = column_list("redact", redact)
        self.max_group_rows = check_number(
            "max_group_rows", max_group_rows or 0, least=1, whole=True
        )
        self.cascade, self.semantic_cache, self.pack = cascade, semantic_cache, pack
        if not self.columns:
            raise ToolkitError(
                "Choose at least one column to send, as in ", Option("columns", ["text"]), "."
            )
        self._check_shortcuts()
        self.preset = without_unsent_sources(self.preset, self.columns)
        if self.redact:
            self.preset = with_masked_examples(self.preset)

    @property
    def uses_matcher(self) -> bool:
        return self.model.is_local and self.model.name == MATCHER

    @property
    def shortcut(self) -> Cascade | SemanticCache | Packing | None:
        return self.cascade or self.semantic_cache or self.pack

    @property
    def origin_columns(self) -> list[str]:
        """The result's columns that say how each row was answered, and with what confidence."""
        if self.uses_matcher:
            return ["answered_by", "confidence"]
        if self.semantic_cache:
            return ["answered_by", "similarity"]
        return ["answered_by"] if self.shortcut else []

    def column_names(
        self, kept: Iterable[Hashable] = ()
    ) -> tuple[dict[str, str], dict[Hashable, Hashable]]:
        """Decide what the answer fields and the copied input columns are called in the result.

        `kept` names the input columns that are copied. Two dicts are returned, one for the answer
        fields and one for those columns, each from the original name to the name in the result. A
        name changes only if it is taken: a field called "status" becomes "answer.status", and an
        input column "source.status". Answer fields have priority over input columns.
        """
        ours = {*OUR_COLUMNS, *self.origin_columns}
        if self.group_by:
            ours |= {"group_number", "group_size", "quote_rows"}
        answers = _unclashed(list(self.preset.schema.columns), "answer", ours)
        return answers, _unclashed(list(kept), "source", ours | {*answers.values()})

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as a dict for JSON, with the whole preset and no API key."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        if not self.pack:  # an extra key would change the fingerprints of stored Dask output
            del settings["pack"]
        parts = {"preset": self.preset.to_dict(), "model": self.model.to_dict()}
        parts |= {name: asdict(settings[name]) for name in _SHORTCUTS if settings.get(name)}
        return {"format": FORMAT} | settings | parts

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Rebuild an analysis's settings from the dict that `to_dict` returned."""
        settings: dict[str, Any] = {"preset": None, "columns": None} | saved
        check_format("The analysis", settings.pop("format", None), FORMAT)
        if isinstance(settings["preset"], dict):
            settings["preset"] = Preset.from_dict(settings["preset"])
        if isinstance(settings.get("model"), dict):
            settings["model"] = Model(**{"name": ""} | settings["model"])
        for name, kind in _SHORTCUTS.items():
            if isinstance(settings.get(name), dict):
                settings[name] = kind(**settings[name])
        names = [field.name for field in fields(cls)]
        for name in settings.keys() - names:
            raise unknown("setting", name, names)
        return cls(**settings)

    def _check_shortcuts(self) -> None:
        chosen = [name for name in _SHORTCUTS if getattr(self, name) is not None]
        for name in chosen:
            if not isinstance(given := getattr(self, name), kind := _SHORTCUTS[name]):
                raise ToolkitError(f"{name} must be toolkit.{kind.__name__}(...), not {given!r}.")
        options = [*map(bare, chosen), *["the matcher"] * self.uses_matcher]
        if options and self.group_by:
            advice = Message("Remove it, or remove ", bare("group_by"), ".")
            raise ToolkitError(
                options[0], " answers single rows, and cannot be used on groups. ", advice
            )
        if len(options) > 1:
            names = Message.joined(" and ", options)
            raise ToolkitError(names, " cannot be combined. Choose one.")
        for name, spec in self.preset.schema.columns.items():
            if self.cascade and not values_of(held := held_by(spec)):
                raise ToolkitError(
                    "A cascade needs fields that are all enums, booleans or lists of them, and "
                    f"{name!r} is of type {held['type']}. Remove that field, or the cascade."
                )


def _check_model_is_named(model: object, passthrough: object) -> None:
    """Raise a helpful error if the model seems to have been passed as the third argument."""
    if model is None and isinstance(passthrough, str | Model):
        name = passthrough if isinstance(passthrough, str) else passthrough.name
        raise ToolkitError(
            f"No model is named. The third argument, here {name!r}, is `passthrough`: the columns "
            "to keep. Give the model by keyword, as in "
            'Analysis("sentiment", ["text"], model="gpt-4.1-mini").'
        )


def checked_language(language: object) -> str | None:
    """Return the language's name, or None if it is empty. Raise an error if it is not text."""
    if not isinstance(language, str | None):
        raise ToolkitError(bare("language"), f' must be a name such as "German", not {language!r}.')
    return language or None


def column_list(setting: str, given: Any) -> list[Hashable]:
    """Convert `given`, which is None, one column name or several, to a list without repeats.

    `setting` is the name of the argument, for the error message if `given` is anything else.
    """
    if given is None:
        return []
    names = list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(name, str | int) for name in names):
        raise ToolkitError(f"{setting} must be a column's name or a list of them, not {given!r}.")
    return list(dict.fromkeys(names))


def _unclashed(wanted: list[Any], prefix: str, taken: set[str]) -> dict[Any, Any]:
    names: dict[Any, Any] = {}
    for label in wanted:
        name = label
        while str(name) in taken or (name != label and name in (*wanted, *names.values())):
            name = f"{prefix}.{name}"
        names[label] = name
    return names
