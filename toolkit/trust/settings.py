"""The settings of the two ways to answer rows without asking the model."""

from dataclasses import dataclass
from numbers import Real

from toolkit.errors import ToolkitError, check_number

AUTO, MINILM, NGRAMS = "auto", "minilm", "ngrams"


@dataclass(frozen=True, kw_only=True)
class Cascade:
    """Let a local classifier answer the rows that it can.

    With probability `confidence`, at least `agreement` of the table's rows end with the answer
    that the model would have given, in every field. `embeddings` is "minilm" (English), "ngrams"
    (any script), "auto" (whichever fits), or an embedding model at the analysis's endpoint.
    """

    agreement: float = 0.95
    confidence: float = 0.95
    embeddings: str = AUTO
    seed: int = 0

    def __post_init__(self) -> None:
        _check(self, "agreement", "confidence")


@dataclass(frozen=True, kw_only=True)
class SemanticCache:
    """Reuse the stored answer of a row whose similarity is at least `threshold`.

    The share `audit` of the reuses, and at least 20, are asked anyway. Unless `agreement` of
    those agree, all are. At most `max_entries` rows are remembered for one model, prompt and
    schema. `embeddings` is as in `Cascade`.
    """

    threshold: float = 0.95
    max_entries: int = 10_000
    audit: float = 0.1
    agreement: float = 0.9
    embeddings: str = AUTO
    seed: int = 0

    def __post_init__(self) -> None:
        _check(self, "threshold", "agreement", *(["audit"] if self.audit != 0 else []))
        most = check_number("max_entries", self.max_entries or 0, least=1, whole=True)
        object.__setattr__(self, "max_entries", most)


def _check(settings: Cascade | SemanticCache, *shares: str) -> None:
    for name in shares:
        share = getattr(settings, name)
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise ToolkitError(f"{name} must be above 0 and below 1, such as 0.95, not {share!r}.")
        object.__setattr__(settings, name, float(share))
    seed = check_number("seed", -1 if settings.seed is None else settings.seed, least=0, whole=True)
    object.__setattr__(settings, "seed", seed)
    if not (isinstance(settings.embeddings, str) and settings.embeddings.strip()):
        raise ToolkitError(
            f"embeddings must be {AUTO!r}, {MINILM!r}, {NGRAMS!r} or the name of an embedding "
            f"model, not {settings.embeddings!r}."
        )
