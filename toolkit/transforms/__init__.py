"""Clean rows with a chain of transformers that is configured in JSON."""

# Importing these registers their transformers, in this order.
from toolkit.transforms import reshape, text, convert, dates, outside  # noqa: F401, I001
from toolkit.transforms.chain import Output, Stats, apply
from toolkit.transforms.records import Field, Record
from toolkit.transforms.registry import Option, Step, catalog, transformer

__all__ = [
    "Field",
    "Option",
    "Output",
    "Record",
    "Stats",
    "Step",
    "apply",
    "catalog",
    "transformer",
]
