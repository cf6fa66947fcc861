"""One scene in every format, and every format mangled."""

import json
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefirst_assets.schema.columns import ANNOTATIONS
from edgefirst_assets_tests.captures import tool_files as tools
from edgefirst_assets_tests.captures.building import (
    PHOTO,
    SIZE,
    Project,
    coco,
    photo,
    table_bytes,
    voc,
    warnings,
)

CLASSES = ["cat", "traffic light", "été"]
WIDTH, HEIGHT = SIZE

pixels = st.integers(200, 4900).map(lambda hundredths: hundredths / 100)
objects = st.tuples(st.integers(0, 2), pixels, pixels, pixels, pixels)
scenes = st.lists(st.lists(objects, max_size=3, unique=True), min_size=1, max_size=3)


def triangle(x, y, w, h, scale=(1, 1)):
    return [
        value / side
        for point in ((x, y), (x + w, y), (x, y + h))
        for value, side in zip(point, scale, strict=True)
    ]


def centred(x, y, w, h):
    return [(x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]


def rows_of(scene):
    return [(f"f{at}", each) for at, frame in enumerate(scene) for each in frame or [None]]


def as_coco(scene, outlines):
    entries = [
        {
            "image_id": at + 1,
            "category_id": 7 * label + 1,
            "bbox": box,
            "segmentation": [triangle(*box)] * outlines,
        }
        for at, frame in enumerate(scene)
        for label, *box in frame
    ]
    categories = {7 * index + 1: name for index, name in enumerate(CLASSES)}
    return {
        "l.json": coco(*entries, images=[f"f{at}.jpg" for at in range(len(scene))], categories=categories)
    }


def as_darknet(scene, outlines):
    def line(label, *box):
        return f"{label} " + " ".join(
            f"{v:.6f}" for v in (triangle(*box, SIZE) if outlines else centred(*box))
        )

    files = {f"labels/f{at}.txt": "\n".join(line(*each) for each in frame) for at, frame in enumerate(scene)}
    return files | {"data.yaml": f"names: {CLASSES}"}


def as_voc(scene, outlines):
    return {
        f"f{at}.xml": voc(*((CLASSES[label], x, y, x + w, y + h, 0) for label, x, y, w, h in frame))
        for at, frame in enumerate(scene)
    }


def as_csv(scene, outlines):
    lines = [
        ",".join(map(str, [name, *((CLASSES[e[0]], *e[1:]) if e else ())])) for name, e in rows_of(scene)
    ]
    return {"l.csv": "\n".join(["file,label,x,y,w,h", *lines])}


def edgefirst_table(scene, outlines):
    records = [
        (
            name,
            e and CLASSES[e[0]],
            e and centred(*e[1:]),
            [triangle(*e[1:], SIZE)] if e and outlines else None,
        )
        for name, e in rows_of(scene)
    ]
    return pl.DataFrame(
        records, {name: ANNOTATIONS[name] for name in ("name", "label", "box2d", "polygon")}, orient="row"
    )


def as_arrow(scene, outlines):
    return {"t.arrow": table_bytes(edgefirst_table(scene, outlines), {"labels": json.dumps(CLASSES)})}


def as_old_parquet(scene, outlines):
    table = edgefirst_table(scene, outlines).with_columns(mask=pl.col("polygon").list.first()).drop("polygon")
    return {"t.parquet": table_bytes(table, parquet=True)}


def json_object(each, outlines, wrap):
    label, x, y, w, h = each
    ring = triangle(x, y, w, h, SIZE)
    box = {"x": x / WIDTH, "y": y / HEIGHT, "w": w / WIDTH, "h": h / HEIGHT}
    rings = [[ring[start : start + 2] for start in (0, 2, 4)]]
    return {"label_name": CLASSES[label], "box2d": box} | (wrap(rings) if outlines else {})


def samples(scene, outlines, wrap):
    return [
        {"image_name": f"f{at}.jpg", "width": WIDTH, "height": HEIGHT}
        | {"annotations": [json_object(each, outlines, wrap) for each in frame]}
        for at, frame in enumerate(scene)
    ]


def as_json_array(scene, outlines):
    return {"t.json": samples(scene, outlines, lambda rings: {"mask": {"polygon": rings}})}


def as_json_object(scene, outlines):
    return {
        "t.json": {"schema_version": "2026.04", "samples": samples(scene, outlines, lambda r: {"polygon": r})}
    }


def as_flat_json(scene, outlines):
    return {
        "t.json": [
            {"name": name, "sequence_name": None}
            | (json_object(e, outlines, lambda r: {"mask": r}) if e else {})
            for name, e in rows_of(scene)
        ]
    }


def corners(x, y, w, h, scale=(1, 1)):
    ring = triangle(x, y, w, h, scale)
    return [ring[start : start + 2] for start in (0, 2, 4)]


def as_cvat(scene, outlines):
    def shape(label, *box):
        points = ";".join(f"{x:.2f},{y:.2f}" for x, y in corners(*box))
        return (
            tools.tag("polygon", label=CLASSES[label], points=points)
            if outlines
            else tools.cvat_box(CLASSES[label], *box)
        )

    images = (
        tools.cvat_image(f"f{at}.jpg", *(shape(*each) for each in frame)) for at, frame in enumerate(scene)
    )
    return {"annotations.xml": tools.cvat(*images)}


def as_labelme(scene, outlines):
    def shape(label, x, y, w, h):
        points = corners(x, y, w, h) if outlines else [[x + w, y + h], [x, y]]
        return tools.labelme_shape(CLASSES[label], "polygon" if outlines else "rectangle", *points)

    files = {
        f"images/f{at}.json": tools.labelme(f"f{at}.jpg", *(shape(*each) for each in frame))
        for at, frame in enumerate(scene)
    }
    return json.loads(json.dumps(files))


def as_label_studio(scene, outlines):
    def result(label, *box):
        outline = tools.studio_result("polygonlabels", CLASSES[label], {"points": corners(*box, (2, 1))})
        return outline if outlines else tools.studio_box(CLASSES[label], *box)

    return {
        "project.json": [
            tools.studio_task(f"/data/upload/3/0a1b2c3d-f{at}.jpg", *(result(*each) for each in frame))
            for at, frame in enumerate(scene)
        ]
    }


def as_mot(scene, outlines):
    lines = [
        ",".join(map(str, [at + 1, track, *box, 1, label + 1, 1]))
        for at, frame in enumerate(scene)
        for track, (label, *box) in enumerate(frame)
    ]
    return {
        "gt/gt.txt": "\n".join(lines),
        "gt/labels.txt": "\n".join(CLASSES),
        "seqinfo.ini": tools.seqinfo(len(scene)),
    }


WITH_OUTLINES = [
    as_cvat,
    as_labelme,
    as_label_studio,
    as_coco,
    as_darknet,
    as_arrow,
    as_old_parquet,
    as_json_array,
    as_json_object,
    as_flat_json,
]
WRITERS = [*WITH_OUTLINES, as_voc, as_csv, as_mot]
SCENE = [[(0, 10, 10, 40, 30), (2, 20.5, 5, 9, 9)], []]


def read(files, frames):
    with tempfile.TemporaryDirectory() as folder:
        return Project(Path(folder)).read({f"images/f{at}.jpg": PHOTO for at in range(frames)} | files)


@pytest.mark.slow
@settings(max_examples=12)
@given(scenes, st.booleans())
def test_one_scene_gives_one_table_in_every_format(scene, outlines):
    expected = [
        (name, e and CLASSES[e[0]], e and pytest.approx(e[1:], abs=1e-9)) for name, e in rows_of(scene)
    ]
    masks = set()
    for writer in WITH_OUTLINES if outlines else WRITERS:
        capture = read(writer(scene, outlines), len(scene))
        assert capture.labelled, writer
        name = pl.col("file").str.extract(r"(f\d)\.jpg")
        assert capture.annotations.select(name, "label", "box_pixels").rows() == expected, writer
        assert warnings(capture) == [], writer
        masks.add(tuple(capture.annotations["rle"]))
    assert len(masks) == 1


def assert_answered(capture):
    assert capture.failure is None or capture.findings.height or "no frames" in capture.failure
    placed = capture.annotations.filter(kind="object")
    assert all(0 < w <= 1.01 and 0 < h <= 1.01 for _, _, w, h in placed["box2d"])
    assert placed.filter(~pl.col("ignore"), ~pl.col("exclude"))["label"].null_count() == 0


junk = st.sampled_from(
    [b"", b"-", b"1e999", b"nan", b",", b"\n", b'"', b"\x00", b"\xff", b"9" * 25, b"<", b"["]
)
splices = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), junk | st.binary(max_size=4)), min_size=1, max_size=3
)


def spliced(content, edits):
    content = json.dumps(content) if isinstance(content, dict | list) else content
    content = content.encode() if isinstance(content, str) else content
    for place, length, new in edits:
        start = int(place * len(content))
        content = content[:start] + new + content[start + length :]
    return content


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=15)
@given(edits=splices, data=st.data())
def test_mangled_bytes_get_an_answer(writer, edits, data):
    files = writer(SCENE, True)
    name = data.draw(st.sampled_from(sorted(files)))
    assert_answered(read(files | {name: spliced(files[name], edits)}, len(SCENE)))


SAVINGS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace('"utf-8"', '"utf-16"').encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("writer", [as_cvat, as_labelme, as_label_studio, as_mot])
def test_a_file_saved_on_windows_reads_alike_or_names_the_cause(writer, saving):
    texts = {
        name: content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)
        for name, content in writer(SCENE, False).items()
    }
    capture = read({name: SAVINGS[saving](text) for name, text in texts.items()}, len(SCENE))
    if saving == "Windows-1252":
        assert "not UTF-8" in capture.findings["cause"][0]
    else:
        assert capture.annotations.equals(read(texts, len(SCENE)).annotations)


def test_mot_as_a_spreadsheet_of_another_locale_saves_it():
    files = as_mot(SCENE, False)
    local = files["gt/gt.txt"].replace(",", ";").replace(".", ",")
    assert read(files | {"gt/gt.txt": local}, 2).annotations.equals(read(files, 2).annotations)


wrong_values = st.sampled_from(
    [None, True, -1, 0, 1e300, 10**30, float("nan"), "", "x", "\ud800", [], [[]], [None], {}, {"a": 1}, [[1]]]
)


def with_one_wrong_value(value, data):
    if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 9)) == 9:
        return data.draw(wrong_values)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = with_one_wrong_value(value[key], data)
    return changed


@pytest.mark.parametrize(
    "writer", [as_coco, as_json_array, as_json_object, as_flat_json, as_labelme, as_label_studio]
)
@settings(max_examples=25)
@given(data=st.data())
@pytest.mark.slow
def test_wrong_json_values_get_an_answer(writer, data):
    name, document = next(iter(writer(SCENE, True).items()))
    assert_answered(read({name: json.dumps(with_one_wrong_value(document, data))}, len(SCENE)))


@settings(max_examples=40)
@given(
    st.sampled_from([*ANNOTATIONS, "box3d"]),
    st.sampled_from(
        [None, True, -1, 2.5, float("nan"), "x", b"x", [1.0], [[1.0]], [None, 1.0], ["x"], {"a": 1}]
    ),
)
@pytest.mark.slow
def test_wrong_column_types_get_an_answer(column, value):
    table = edgefirst_table(SCENE, True)
    assert_answered(
        read({"t.arrow": table_bytes(table.with_columns(pl.Series(column, [value] * table.height)))}, 2)
    )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@settings(max_examples=30)
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP"]), splices)
def test_mangled_images_get_an_answer(form, edits):
    capture = read({"a.jpg": spliced(photo(size=(8, 8), form=form, orientation=6), edits)}, 1)
    assert capture.annotations.height + capture.excluded == 2
