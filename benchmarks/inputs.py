"""Makes a benchmark's inputs from any folder of JPEG photos."""

from itertools import cycle
from pathlib import Path

from PIL import JpegImagePlugin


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
    for index, source in zip(range(count), cycle(sources)):
        target, trim = out / f"{index:06}.jpg", index // len(sources)
        if trim == 0:
            target.write_bytes(source.read_bytes())
            continue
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
    return out
