"""The keys of an `indicators.yaml`."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from toolkit.config import matching, read_config, validated
from toolkit.errors import ToolkitError, unknown
from toolkit.indicators.sql import Table

Name = Annotated[str, matching(r"\w+\Z", "may hold only letters, digits and _")]


class Block(BaseModel):
    # A misspelt requirement would otherwise check nothing.
    model_config = ConfigDict(extra="forbid")


class Connection(Block):
    schema_: str = Field(alias="schema", min_length=1)
    catalog: str | None = None


class Origin(Block):
    table: str = Field(min_length=1)
    connection: str
    periods_required: int | None = Field(default=None, ge=0, le=1200, strict=True)
    max_days_since_update: int | None = Field(default=None, ge=0, strict=True)


class Indicator(Block):
    sql: Path
    active: bool = True


class Settings(Block):
    warehouse: str = Field(default="warehouse.duckdb", min_length=1)
    connections: dict[str, Connection]
    origins: dict[Name, Origin] = {}
    output: str
    quality: str | None = None
    indicators: dict[Name, Indicator] = {}

    def table(self, connection: str, name: str) -> Table:
        place = self.connections[connection]
        return Table(place.catalog, place.schema_, name)

    def origin_table(self, origin: str) -> Table:
        return self.table(self.origins[origin].connection, self.origins[origin].table)

    def output_table(self, indicator: str) -> Table:
        return self.table(self.output, indicator)

    @property
    def quality_table(self) -> Table:
        return self.table(self.quality or self.output, "rowsight_quality")

    @property
    def ledger_table(self) -> Table:
        return self.table(self.output, "rowsight_ledger")


def read_settings(path: Path) -> Settings:
    content = {key: value for key, value in read_config(path).items() if value is not None}
    settings = validated(Settings, content, str(path))
    _check_connections(settings, path)
    _check_distinct(settings, path)
    for name, indicator in settings.indicators.items():
        indicator.sql = path.parent / str(indicator.sql).replace("\\", "/")
        if indicator.active and not indicator.sql.is_file():
            raise ToolkitError(f"{path}, indicator {name}: there is no file {indicator.sql}.")
    return settings


def _check_connections(settings: Settings, path: Path) -> None:
    used = {f"origin {name}": origin.connection for name, origin in settings.origins.items()}
    used |= {"output": settings.output, "quality": settings.quality or settings.output}
    for user, connection in used.items():
        if connection not in settings.connections:
            fault = unknown("connection", connection, settings.connections)
            raise ToolkitError(f"{path}, {user}: {fault}")


def _check_distinct(settings: Settings, path: Path) -> None:
    tables = {"the ledger": settings.ledger_table, "the quality log": settings.quality_table}
    tables |= {f"origin {name}": settings.origin_table(name) for name in settings.origins}
    tables |= {f"indicator {name}": settings.output_table(name) for name in settings.indicators}
    owners: dict[str, str] = {}
    for owner, table in tables.items():
        for key in (table.key, owner.casefold()):
            if (other := owners.setdefault(key, owner)) != owner:
                raise ToolkitError(
                    f"{path}: {other} and {owner} share a name or table. Rename one."
                )
