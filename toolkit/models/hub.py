"""Download model files from the Hugging Face Hub, with its telemetry switched off."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.progress import progress_bar

_SMALLEST_WITH_A_BAR = 10_000_000  # bytes


@contextmanager
def hub_client(repository: str, *, offline_advice: str) -> Iterator[Any]:
    """Yield the `huggingface_hub` module, and turn its errors into a ToolkitError with advice."""
    import huggingface_hub.constants

    # The environment variable of this name is read only at import, which the user's own code may
    # have done already. The setting also covers hf_xet, which would report every transfer.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield huggingface_hub
    except Exception as error:  # the hub, its HTTP client and its Xet client share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ToolkitError(
            f"Cannot download {repository} from Hugging Face: {cause}. Check the name, the "
            f"connection and free disk space; a gated model also needs HF_TOKEN. {offline_advice}"
        ) from error


def download(repository: str, commit: str, files: Sequence[str]) -> list[Path]:
    """Return the local paths of files from one commit. Files already cached need no network."""
    advice = (
        f"On a closed network, run `hf download {repository} {' '.join(files)} --revision "
        f"{commit}` on a connected computer, and copy its folder ~/.cache/huggingface/hub to the "
        "same place on this one."
    )
    with hub_client(repository, offline_advice=advice) as hub:
        return [Path(_cached_or_downloaded(hub, repository, commit, file)) for file in files]


def _cached_or_downloaded(hub: Any, repository: str, commit: str, file: str) -> str:
    cached = hub.try_to_load_from_cache(repository, file, revision=commit)
    if isinstance(cached, str):
        return cached
    # A download retries a dead connection for half a minute. This request fails at once.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=commit))
    return str(hub.hf_hub_download(repository, file, revision=commit, tqdm_class=_download_bar))


def _download_bar(*, desc: str = "", total: int | None = None, initial: int = 0, **_: Any) -> Any:
    """Create a progress bar for a download, to replace that of `huggingface_hub`.

    The library's own bar is hidden where there is no terminal, as under papermill.
    """
    is_small = total is not None and total < _SMALLEST_WITH_A_BAR
    options = {"initial": initial, "unit_scale": True, "disable": is_small}
    return progress_bar(f"Downloading {desc.rpartition('/')[2]}", total=total, unit="B", **options)
