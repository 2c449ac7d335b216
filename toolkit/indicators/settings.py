"""The settings in an `indicators.yaml`, and months, which are written as YYYYMM."""

import re
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import pandas as pd
from pydantic import Field

from toolkit.config import Section, choose, must_match, read_config, validated
from toolkit.errors import ToolkitError, within

Period = str | int | date | pd.Period
Moment = str | date

MONTH = re.compile(r"([12][0-9]{3})[-/]?(0[1-9]|1[0-2])")
Name = Annotated[str, must_match(r"\w+\Z", "may hold only letters, digits and _")]


class TableName(NamedTuple):
    catalog: str | None
    schema: str
    name: str

    @property
    def key(self) -> str:
        """A key that is equal for two names that a warehouse may treat as the same table.

        Letter case is ignored, and so is anything after 63 bytes, where PostgreSQL cuts a name.
        """
        return f"{self.schema}.{self.name.encode()[:63].decode(errors='ignore')}".casefold()

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Connection(Section):
    schema_: str = Field(alias="schema", min_length=1)
    catalog: str | None = None


class Origin(Section):
    table: str = Field(min_length=1)
    connection: str
    periods_required: int | None = Field(default=None, ge=0, le=1200, strict=True)
    max_days_since_update: int | None = Field(default=None, ge=0, strict=True)


class Indicator(Section):
    sql: Path
    active: bool = True


class ProjectFile(Section):
    warehouse: str = Field(default="warehouse.duckdb", min_length=1)
    connections: dict[str, Connection]
    origins: dict[Name, Origin] = Field(default={})
    output: str
    quality: str | None = None
    indicators: dict[Name, Indicator] = Field(default={})

    def table(self, connection: str, name: str) -> TableName:
        place = self.connections[connection]
        return TableName(place.catalog, place.schema_, name)

    def origin_table(self, origin: str) -> TableName:
        return self.table(self.origins[origin].connection, self.origins[origin].table)

    def output_table(self, indicator: str) -> TableName:
        return self.table(self.output, indicator)

    @property
    def quality_table(self) -> TableName:
        return self.table(self.quality or self.output, "rowsight_quality")

    @property
    def ledger_table(self) -> TableName:
        return self.table(self.output, "rowsight_ledger")


def read_settings(path: Path) -> ProjectFile:
    settings = validated(ProjectFile, read_config(path), str(path))
    used = {f"origin {name}": origin.connection for name, origin in settings.origins.items()}
    used |= {"output": settings.output, "quality": settings.quality or settings.output}
    for user, connection in used.items():
        with within(f"{path}, {user}"):
            choose("connection", connection, settings.connections)
    _check_distinct(settings, path)
    for name, indicator in settings.indicators.items():
        indicator.sql = path.parent / str(indicator.sql).replace("\\", "/")
        if indicator.active and not indicator.sql.is_file():
            raise ToolkitError(f"{path}, indicator {name}: there is no file {indicator.sql}.")
    return settings


def _check_distinct(settings: ProjectFile, path: Path) -> None:
    tables = {"the ledger": settings.ledger_table, "the quality log": settings.quality_table}
    tables |= {f"origin {name}": settings.origin_table(name) for name in settings.origins}
    tables |= {f"indicator {name}": settings.output_table(name) for name in settings.indicators}
    owners: dict[str, str] = {}
    for one, table in tables.items():
        for key in (table.key, one.casefold()):
            if (other := owners.setdefault(key, one)) != one:
                raise ToolkitError(f"{path}: {other} and {one} share a name or table. Rename one.")


def as_period(value: Period) -> str:
    text = f"{value.year}{value.month:02}" if isinstance(value, date) else str(value).strip()
    if not (month := MONTH.fullmatch(text)):
        raise ToolkitError(f"The period {value!r} is not a month. Write it as YYYYMM, like 202611.")
    return month[1] + month[2]


def as_moment(name: str, value: Moment | None) -> datetime:
    """Read `value` as a local time. None means now."""
    try:
        moment = datetime.now() if value is None else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ToolkitError(f"{name} must be a date, like 2026-12-01, not {value!r}.") from None
    return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment


def window(period: str, months: int) -> list[str]:
    """List `months` consecutive months, of which the last is `period`."""
    last = pd.Period(year=int(period[:4]), month=int(period[4:]), freq="M")
    return list(pd.period_range(end=last, periods=months).strftime("%Y%m"))
