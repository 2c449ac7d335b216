"""Names and values, written so that they stay names and values."""

from typing import NamedTuple


class Table(NamedTuple):
    catalog: str | None
    schema: str
    name: str

    @property
    def key(self) -> str:
        """Equal for tables that a warehouse may take for the same, as PostgreSQL cuts names."""
        return f"{self.schema}.{self.name.encode()[:63].decode(errors='ignore')}".casefold()

    def __str__(self) -> str:
        return ".".join(filter(None, self))


def quoted(*names: str | None) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name)


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
