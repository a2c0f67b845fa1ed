"""A repository of the Hugging Face hub: the only use of the network."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from sparkdeep.errors import DownloadError
from sparkdeep.models import disk

_CONNECT_SECONDS = 10
_READ_SECONDS = 120
_BUSY = (429, 500, 502, 503, 504)
_MAX_RETRIES = 4
_MAX_WAIT_SECONDS = 60


class Remote(NamedTuple):
    """The commit that a revision stands for, and the file's hash, where the hub tells them."""

    commit: str | None
    sha256: str | None


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", revision))


@dataclass(frozen=True)
class Hub:
    name: str
    repository: str

    def find(self, revision: str, file: str) -> Remote | None:
        """What the hub says of a file, or None if it has no such file."""
        with self._request("HEAD", revision, file) as response:
            if response is None:
                return None
            own = next((r for r in response.history if "X-Repo-Commit" in r.headers), response)
            commit = own.headers.get("X-Repo-Commit", "")
            tag = own.headers.get("X-Linked-Etag") or own.headers.get("ETag", "")
            sha256 = re.fullmatch('(?:W/)?"?([0-9a-f]{64})"?', tag)
            return Remote(commit if is_commit(commit) else None, sha256[1] if sha256 else None)

    def download(self, revision: str, file: str, sha256: str | None, target: Path) -> None:
        """Write a file to `target`, or fail if it does not arrive whole, with the hash `sha256`."""
        from tqdm import tqdm

        with self._request("GET", revision, file) as response:
            if response is None:
                raise self._failure(f"HTTP 404 for {file}")
            length = int(response.headers.get("Content-Length", 0))
            bar = tqdm(desc=self.name, total=length, unit="B", unit_scale=True)
            with bar, target.open("wb") as out:
                for chunk in response.iter_content(1 << 20):
                    bar.update(out.write(chunk))
        if sha256 and disk.sha256(target) != sha256:
            raise self._failure(f"{file} arrived cut short or corrupt")

    def _failure(self, why: object) -> DownloadError:
        return DownloadError(
            f"{self.name} is not in the cache and could not be downloaded: {why}. On a machine "
            f"with internet, run `sparkdeep fetch {self.name} --out FOLDER`, then name that "
            "folder as the model."
        )

    @contextmanager
    def _request(self, method: str, revision: str, file: str) -> Iterator[Any]:
        import requests
        from urllib3 import Retry

        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
            raise self._failure("HF_HUB_OFFLINE is set")
        endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        token = os.environ.get("HF_TOKEN")
        retry = Retry(
            total=_MAX_RETRIES,
            connect=0,
            read=0,
            other=0,
            status_forcelist=_BUSY,
            backoff_factor=1,
            retry_after_max=_MAX_WAIT_SECONDS,
            raise_on_status=False,
        )
        try:
            with requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
                # requests drops the token when a redirect leaves the host.
                response = session.request(
                    method,
                    f"{endpoint}/{self.repository}/resolve/{quote(revision, '')}/{quote(file)}",
                    headers={"Accept-Encoding": "identity"}
                    | ({"Authorization": f"Bearer {token}"} if token else {}),
                    timeout=(_CONNECT_SECONDS, _READ_SECONDS),
                    stream=True,
                )
                with response:
                    status, host = response.status_code, urlsplit(response.url).hostname
                    if status not in (200, 404):
                        hint = " (for a private model, set HF_TOKEN)" * (status in (401, 403))
                        raise self._failure(f"HTTP {status} from {host}{hint}")
                    yield response if status == 200 else None
        except requests.RequestException as error:
            raise self._failure(error) from error
