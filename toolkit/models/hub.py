"""Hugging Face, with its failures in our words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolkit.errors import ToolkitError, needs_extra


@contextmanager
def hub_for(repository: str, *, extra: str, otherwise: str) -> Iterator[Any]:
    """The hub's client. `otherwise` says what to do without a connection."""
    with needs_extra(extra):
        import huggingface_hub
    try:
        yield huggingface_hub
    except Exception as error:  # the hub, its HTTP client and its Xet client share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ToolkitError(
            f"Cannot download {repository} from Hugging Face: {cause}. Check the name, the "
            f"connection and free disk space; a gated model also needs HF_TOKEN. {otherwise}"
        ) from error
