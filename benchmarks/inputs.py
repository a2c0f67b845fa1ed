"""Makes the benchmarks' photos from any folder of JPEGs, and their texts."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from PIL import Image, JpegImagePlugin


def jpegs(folder: Path) -> list[Path]:
    found = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        raise SystemExit(f"There are no JPEG files in {folder}.")
    return found


def distinct(folder: Path, count: int, out: Path) -> Path:
    """Write `count` different photos: the folder's own, then copies that each lose one more row and
    column of pixels, saved with the original's quality, subsampling and metadata."""
    sources = jpegs(folder)
    out.mkdir()

    def write(index: int) -> None:
        source = sources[index % len(sources)]
        target, trim = out / f"{index:06}.jpg", index // len(sources)
        if trim == 0:
            target.write_bytes(source.read_bytes())
            return
        with JpegImagePlugin.JpegImageFile(source) as image:
            kept = {
                k: image.info[k] for k in ("exif", "icc_profile", "progressive") if k in image.info
            }
            image.crop((trim, trim, *image.size)).save(
                target,
                qtables=image.quantization,
                subsampling=JpegImagePlugin.get_sampling(image),
                **kept,
            )

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    return out


def saved_as(folder: Path, count: int, out: Path, suffix: str, side: int, **options: Any) -> Path:
    """As `distinct`, in another format, and no more than `side` pixels wide or high."""
    sources = jpegs(folder)
    out.mkdir()
    for first, source in enumerate(sources[:count]):
        image = Image.open(source).convert("RGB")
        image.thumbnail((side, side))
        for trim, index in enumerate(range(first, count, len(sources))):
            cropped = image.crop((trim % 8, trim // 8, *image.size))
            cropped.save(out / f"{index:06}{suffix}", **options)
    return out


def paragraphs(count: int) -> list[str]:
    """Distinct paragraphs of 3 to over 256 tokens, in no order."""
    found = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    texts = sorted(text for text in found if text)
    random.Random(0).shuffle(texts)
    return [texts[i % len(texts)] + f" {i}" * (i >= len(texts)) for i in range(count)]
