"""How reading a session scales with its rows.

Run: python benchmarks/parsing.py [--formats edgefirst coco darknet csv] [--rows 100000]
Exits with 1 if ten times the rows take more than twelve times as long.
"""

import argparse
import io
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.discovery.sessions import discover_sessions
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.config import Config
from edgefirst_assets.storage.memo import Memo

SIDE = 256
ROWS_PER_FRAME = 50
CLASSES = 20
REPEATS = 3
LARGEST_RATIO = 12


def scene(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    box = {name: random.uniform(4, SIDE / 2, rows).round(2) for name in "xywh"}
    table = pl.DataFrame(
        {"image": np.arange(rows) // ROWS_PER_FRAME, "id": random.integers(0, CLASSES, rows), **box}
    )
    x, y, w, h = (pl.col(name) / SIDE for name in "xywh")
    return table.with_columns(
        box2d=pl.concat_arr(x + w / 2, y + h / 2, w, h), label=pl.format("class{}", "id")
    )


def write_edgefirst(folder: Path, table: pl.DataFrame) -> None:
    columns = pl.col("image").cast(pl.String).alias("name"), pl.col("box2d").cast(pl.Array(pl.Float32, 4))
    table.select(*columns, "label").write_ipc(folder / "labels.arrow")


def write_coco(folder: Path, table: pl.DataFrame) -> None:
    document = {
        "images": [{"id": image, "file_name": f"{image}.jpg"} for image in table["image"].unique()],
        "categories": [{"id": index, "name": f"class{index}"} for index in range(CLASSES)],
        "annotations": table.select(
            image_id="image", category_id="id", bbox=pl.concat_list(*"xywh")
        ).to_dicts(),
    }
    (folder / "labels.json").write_text(json.dumps(document))


def write_darknet(folder: Path, table: pl.DataFrame) -> None:
    box = [pl.col("box2d").arr.get(index).round(6) for index in range(4)]
    lines = pl.concat_str("id", *box, separator=" ")
    for image, text in table.group_by("image").agg(lines.str.join("\n")).iter_rows():
        (folder / f"{image}.txt").write_text(text)


def write_csv(folder: Path, table: pl.DataFrame) -> None:
    table.select("image", "label", *"xywh").write_csv(folder / "labels.csv")


WRITERS = {"edgefirst": write_edgefirst, "coco": write_coco, "darknet": write_darknet, "csv": write_csv}


def write_images(folder: Path, count: int) -> None:
    buffer = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE)).save(buffer, "JPEG")
    folder.mkdir(parents=True)
    for image in range(count):
        # Bytes after the end marker make each file's hash its own.
        (folder / f"{image}.jpg").write_bytes(buffer.getvalue() + str(image).encode())


def seconds_to_read(label_format: str, rows: int) -> float:
    """The best of a few readings with nothing remembered, so hashing and header checks count."""
    with tempfile.TemporaryDirectory() as root:
        config = Config(sessions=Path(root, "sessions"), store=Path(root, "store"))
        write_images(config.sessions / "s", -(-rows // ROWS_PER_FRAME))
        WRITERS[label_format](config.sessions / "s", scene(rows))
        times = []
        for repeat in range(REPEATS):
            memo = Memo(config.store / str(repeat))
            start = time.perf_counter()
            source = discover_sessions(config, memo)["s"]
            capture = read_session(source, list_session(source, config), config, memo)
            times.append(time.perf_counter() - start)
            if capture.annotations.height != rows:
                sys.exit(f"{label_format}: read {capture.annotations.height:,} of {rows:,} rows")
        return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="*", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    ratios = []
    for label_format in arguments.formats:
        small, large = (seconds_to_read(label_format, arguments.rows * factor) for factor in (1, 10))
        ratios.append(large / small)
        print(
            f"{label_format:10} {arguments.rows:,} rows {small:6.2f} s   "
            f"{arguments.rows * 10:,} rows {large:6.2f} s   ratio {large / small:.1f}",
            flush=True,
        )
    return int(any(ratio > LARGEST_RATIO for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
