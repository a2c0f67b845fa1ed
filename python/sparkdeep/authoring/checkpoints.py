"""Tells which exporter a Hugging Face checkpoint needs, from its `config.json` alone."""

import json
from pathlib import Path

from sparkdeep.authoring import heads

CONFIG = "config.json"


def exporter(source: str) -> tuple[str, str]:
    """The module and function for a folder, or for `owner/repo[@revision]`."""
    config = _config(source)
    if "pretrained_cfg" in config or source.startswith("timm/"):
        return "from_torch", "from_timm"
    return ("from_vision",) * 2 if heads.takes_images(config) else ("from_text",) * 2


def _config(source: str) -> dict[str, object]:
    """Empty if there is none. The exporter then says what is wrong."""
    file = Path(source, CONFIG)
    if not Path(source).exists():
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        repository, _, revision = source.partition("@")
        heads.check_hub_name(repository)
        try:
            file = Path(hf_hub_download(repository, CONFIG, revision=revision or None))
        except EntryNotFoundError:
            return {}
    return dict(json.loads(file.read_bytes())) if file.exists() else {}
