"""What the semantic cache remembers. Rows go by their keys in the cache of answers."""

import json
import time
from collections.abc import Mapping
from dataclasses import astuple

import numpy as np

from toolkit.embeddings import Vectors
from toolkit.recipe import SemanticCache
from toolkit.store import EMBEDDINGS, key_of


class SimilarRows:
    """`scope` lists all that must be the same for an answer to carry over."""

    def __init__(self, scope: list[str], settings: SemanticCache) -> None:
        self._scope, self._most = key_of(*scope), settings.max_entries
        self._audited_scope = key_of(*scope, json.dumps(astuple(settings), default=str))

    def sources(self) -> dict[str, Vectors]:
        """The vectors of rows that the model itself answered, oldest first."""
        with EMBEDDINGS.open() as db:
            query = "SELECT key, vector FROM sources WHERE scope = ? ORDER BY rowid"
            return {
                key: np.frombuffer(blob, "<f4") for key, blob in db.execute(query, [self._scope])
            }

    def remember(self, vectors: Mapping[str, Vectors]) -> None:
        newest = list(vectors.items())[-self._most :]
        rows = [(self._scope, key, bytes(v.astype("<f4")), time.time()) for key, v in newest]
        with EMBEDDINGS.open() as db:
            db.executemany("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", rows)
            db.execute(
                "DELETE FROM sources WHERE rowid IN (SELECT rowid FROM sources"
                " WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (self._scope, int(self._most)),
            )

    def reuses(self) -> dict[str, tuple[str, float]]:
        """Each certified reuse's source and similarity, so that a rerun is free."""
        with EMBEDDINGS.open() as db:
            query = "SELECT key, source, similarity FROM reuses WHERE scope = ?"
            found = db.execute(query, [self._audited_scope])
            return {key: (source, similarity) for key, source, similarity in found}

    def note_reuses(self, reuses: Mapping[str, tuple[str, float]]) -> None:
        rows = [(self._audited_scope, key, *reuse, time.time()) for key, reuse in reuses.items()]
        with EMBEDDINGS.open() as db:
            db.executemany("INSERT OR REPLACE INTO reuses VALUES (?, ?, ?, ?, ?)", rows)
