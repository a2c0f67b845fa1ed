"""Downloads catalog weights from the Hugging Face hub: the only use of the network."""

import os
from pathlib import Path

from sparkdeep.errors import DownloadError
from sparkdeep.models import disk
from sparkdeep.models.catalog import WEIGHTS, CatalogEntry

_CONNECT_SECONDS = 10
_READ_SECONDS = 120


def download(entry: CatalogEntry, target: Path) -> None:
    """Write the entry's weights to `target`, or fail if they do not have the catalog's hash."""
    import requests
    from tqdm import tqdm

    def failure(why: object) -> DownloadError:
        return DownloadError(
            f"{entry.name} is not in the cache and could not be downloaded: {why}. On a machine "
            f"with internet, run `sparkdeep fetch {entry.name} --out FOLDER`, then name that "
            "folder as the model."
        )

    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
        raise failure("HF_HUB_OFFLINE is set")
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    token = os.environ.get("HF_TOKEN")
    try:
        # requests drops the token when a redirect leaves the host.
        with requests.get(
            f"{endpoint}/{entry.repository}/resolve/{entry.revision}/{WEIGHTS}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=(_CONNECT_SECONDS, _READ_SECONDS),
            stream=True,
        ) as response:
            if not response.ok:
                raise failure(f"HTTP {response.status_code} from {endpoint}")
            bar = tqdm(desc=entry.name, total=entry.bytes, unit="B", unit_scale=True)
            with bar, target.open("wb") as file:
                for chunk in response.iter_content(1 << 20):
                    bar.update(file.write(chunk))
    except requests.RequestException as error:
        raise failure(error) from error
    if disk.sha256(target) != entry.sha256:
        raise failure("what arrived was cut short or corrupt (its SHA-256 differs)")
