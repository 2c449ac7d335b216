import json
import secrets
from contextlib import closing

import duckdb
import pandas as pd
import pytest
import sqlalchemy

from toolkit import indicators

RATE = """
SELECT s.region, avg((r.label = 'negative')::int) AS rate
FROM pre_stage.reviews r JOIN pre_stage.shops s USING (shop_id)
WHERE r.period = :period GROUP BY 1 ORDER BY 1
"""
VOLUME = "SELECT count(*) AS n FROM pre_stage.reviews WHERE period = :period"


class Site:
    """A project's folder and its warehouse, in which `{dw}` and `{ind}` are fresh schemas."""

    reviews = pd.DataFrame({"shop_id": [1, 1, 2], "label": ["negative", "positive", "positive"]})
    shops = pd.DataFrame({"shop_id": [1, 2], "region": ["north", "south"]})

    def __init__(self, folder, url=None):
        self.folder, self.url, self.config = folder, url, folder / "indicators.yaml"
        self.schemas = {name: f"{name}_{secrets.token_hex(4)}" for name in ("dw", "ind")}

    def project(self, queries=None, months=1, **keys):
        queries = {"rate": RATE, "volume": VOLUME} if queries is None else queries
        for name, sql in queries.items():
            (self.folder / f"{name}.sql").write_text(self.filled(sql), encoding="utf-8")
        config = {
            "warehouse": self.url,
            "connections": {name: {"schema": schema} for name, schema in self.schemas.items()},
            "origins": {
                "reviews": {"table": "fct", "connection": "dw", "periods_required": months},
                "shops": {"table": "lkp", "connection": "dw", "max_days_since_update": 30},
            },
            "output": "ind",
            "indicators": {name: {"sql": f"{name}.sql"} for name in queries},
        }
        self.config.write_text(json.dumps(config | keys), encoding="utf-8")
        return indicators.load(self.config)

    def loaded(self, queries=None, **keys):
        project = self.project(queries, **keys)
        project.publish(self.reviews, "reviews", "202611")
        project.publish(self.shops, "shops")
        return project

    def filled(self, sql):
        return sql.replace("{dw}", self.schemas["dw"]).replace("{ind}", self.schemas["ind"])

    def sql(self, sql):
        """Run a statement as another program would."""
        if not self.url:
            with closing(duckdb.connect(self.folder / "warehouse.duckdb")) as database:
                return database.execute(self.filled(sql)).fetchall()
        with sqlalchemy.create_engine(self.url, poolclass=sqlalchemy.NullPool).begin() as database:
            result = database.exec_driver_sql(self.filled(sql))
            return list(map(tuple, result)) if result.returns_rows else []


@pytest.fixture(params=["duckdb", "postgres"])
def site(request, tmp_path):
    is_server = request.param == "postgres"
    return Site(tmp_path, request.getfixturevalue("postgres_url") if is_server else None)


@pytest.fixture
def local(tmp_path):
    """For what is the same in every warehouse."""
    return Site(tmp_path)
