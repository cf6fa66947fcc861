"""Sessions written from scratch, and read back through the public entry points."""

import io
import json
import zlib

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.discovery.fingerprint import fingerprint
from edgefirst_assets.captures.discovery.sessions import discover_sessions
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.captures.frames.loading import frame_refs, load_frames
from edgefirst_assets.config import Config
from edgefirst_assets.schema.columns import frames_of
from edgefirst_assets.storage.memo import Memo

SIZE = (200, 100)
PHOTO = object()  # as a file's content: an image of SIZE that differs from name to name


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, form, **options)
    return buffer.getvalue()


def photo(seed=0, size=SIZE, form="JPEG", orientation=None):
    colours = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    return encoded(Image.fromarray(colours).resize(size), form, exif=exif)


def table_bytes(table, metadata=None, parquet=False):
    arrow = table.to_arrow().replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    if parquet:
        pq.write_table(arrow, sink)
    else:
        with pa.ipc.new_file(sink, arrow.schema) as writer:
            writer.write_table(arrow)
    return sink.getvalue().to_pybytes()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content is PHOTO:
            content = photo(zlib.crc32(name.encode()), form="PNG" if name.endswith("png") else "JPEG")
        elif isinstance(content, dict | list):
            content = json.dumps(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def coco(*objects, images=("a.jpg",), categories=None, size=SIZE):
    usual = {"image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 30]}
    return {
        "images": [
            {"id": index, "file_name": name, "width": size[0], "height": size[1]}
            for index, name in enumerate(images, 1)
        ],
        "categories": [{"id": key, "name": name} for key, name in (categories or {1: "cat"}).items()],
        "annotations": [usual | {"id": index} | each for index, each in enumerate(objects, 1)],
    }


def voc(*objects, size=SIZE):
    """Objects are (name, xmin, ymin, xmax, ymax, difficult)."""
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        "<difficult>{}</difficult></object>\n"
    )
    body = "".join(template.format(*each) for each in objects)
    return (
        f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{body}</annotation>"
    )


def codes(capture):
    return capture.findings["code"].to_list()


def warnings(capture):
    return capture.findings.filter(pl.col("severity") != "info")["code"].to_list()


def finding(capture, code):
    (found,) = capture.findings.filter(code=code).to_dicts()
    return found


def boxes(capture):
    rows = capture.annotations.filter(kind="object").select("name", "label", "box_pixels").rows()
    return [(name, label, *box) for name, label, box in rows]


class Project:
    def __init__(self, root, sessions=None):
        self.root = root
        self.sessions = sessions or root / "sessions"
        self.memo = Memo(root / "store" / "memo")

    def config(self, **settings):
        return Config(sessions=self.sessions, store=self.root / "store", **settings)

    def add(self, files, name="s"):
        write(self.sessions / name, files)
        return self.sessions / name

    def discover(self):
        return discover_sessions(self.config(), self.memo)

    def listing(self, name="s", **settings):
        return list_session(self.discover()[name], self.config(**settings))

    def fingerprint(self, name="s", deadline=None, **settings):
        source, listing = self.discover()[name], self.listing(name, **settings)
        return fingerprint(source, listing, self.config(**settings), self.memo, deadline=deadline)

    def read(self, files=None, name="s", **settings):
        if files is not None:
            self.add(files, name)
        source, listing = self.discover()[name], self.listing(name, **settings)
        return read_session(source, listing, self.config(**settings), self.memo, only_labelled=True)

    def frames(self, capture, name="s", order=slice(None)):
        refs = frame_refs(frames_of(capture.annotations))
        return list(load_frames(self.discover()[name], refs[order]))
