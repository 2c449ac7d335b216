"""Finding themes with no language model, by clustering the texts' keywords on this machine."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from toolkit.asking import Asker
from toolkit.codebook import Code, Codebook
from toolkit.discovery.texts import Texts
from toolkit.embeddings import AUTO, Embedder, Space, in_own_order
from toolkit.themes.discovery import count_rows, find_themes


async def cluster_themes(
    texts: Texts,
    asker: Asker,
    on_progress: Callable[[str], object],
    *,
    size: int | None,
    known: Codebook | None,
    seed: int,
) -> list[Code]:
    """The themes, the largest first."""
    on_progress("Reading the rows")
    shuffled = in_own_order(texts.copies, seed)
    embedder = Embedder(
        AUTO, shuffled, asker.model, asker.meter, cache=asker.vectors, say=on_progress
    )
    space = await Space.of(shuffled, embedder, split=True)
    on_progress("Finding the themes")
    themes = await find_themes(space, texts.columns_of(space.sample), size=size, known=known)
    return await _with_sizes([t for t in themes if t.name not in (known or ())], space, texts)


async def _with_sizes(themes: list[Code], space: Space, texts: Texts) -> list[Code]:
    """Find each theme's size by coding the sample, and put the largest first."""
    if not themes:
        return []
    book = Codebook(themes)
    copies = np.array([texts.copies[text] for text in space.sample.wholes])
    sizes = await count_rows(book, space, copies * texts.copies.total() / copies.sum())
    codes = [replace(code, size=round(size)) for code, size in zip(book, sizes, strict=True)]
    return sorted(codes, key=lambda code: (-(code.size or 0), code.name))
