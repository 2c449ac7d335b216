"""Rows from web APIs, declared in a `datasources.yaml`."""

from toolkit.errors import needs_extra

with needs_extra("pipelines"):
    from toolkit.sources.catalog import Catalog, Page, load
    from toolkit.sources.extractors import SourceExtractor
    from toolkit.sources.loading import flatten

__all__ = ["Catalog", "Page", "SourceExtractor", "flatten", "load"]
