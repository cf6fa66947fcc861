"""COCO JSON: boxes, polygons and run lengths, in pixels."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.classnames import distinct_by_id
from edgefirst_assets.captures.formats.labels import (
    BOX,
    LABEL_ROWS,
    LabelFormat,
    Labels,
    SessionView,
    with_fault,
)
from edgefirst_assets.captures.formats.values import (
    MALFORMED,
    explain,
    flag,
    number,
    optional_number,
    text,
    whole_number,
    whole_numbers,
)
from edgefirst_assets.large_json import JSON_LISTS
from edgefirst_assets.schema import Kind
from edgefirst_assets.storage.tables import table_of_rows
from edgefirst_assets.text import counted

_IMAGE_COLUMNS = ("image_id", "image", "declared_width", "declared_height")
_OBJECT_COLUMNS = (
    *("image_id", "object_id", "label_index", *BOX, "area"),
    *("iscrowd", "ignore", "rings", "runs", "rle", "fault"),
)
_NO_BOX = (None,) * 4


def find(session: SessionView) -> list[str]:
    documents = {file: session.files.json(file) for file in session.json_files(["file_name", "categories"])}
    found = [file for file, document in documents.items() if _is_coco(document)]
    # COCO's own download repeats the people of instances_*.json in person_keypoints_*.json.
    return [file for file in found if "person_keypoints" not in file] or found


def _is_coco(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(
        annotations := document.get("annotations"), JSON_LISTS
    ):
        return False
    first = next(iter(annotations), None)
    return "images" in document and not (isinstance(first, dict) and "caption" in first)


def read(session: SessionView, files: list[str]) -> Labels:
    tables, names, more = [], dict[int, str](), list[str]()
    for file in files:
        document = session.files.json(file)
        try:
            categories = _categories(_without_placeholder(document))
            images = _table(_IMAGE_COLUMNS, map(_image, document["images"]))
        except MALFORMED as error:
            raise UnreadableFileError(
                file, f"An entry of `images` or `categories` {explain(error)}"
            ) from error
        if (repeated := images.filter(pl.col("image_id").is_duplicated())).height:
            raise UnreadableFileError(file, f"Several images have the id {repeated['image_id'][0]}")
        entries = _reporting_cvat_masks(session, file, document["annotations"])
        objects = _table(_OBJECT_COLUMNS, _objects(entries, _mask_sizes(images)))
        rows = images.join(
            objects.with_columns(kind=pl.lit(Kind.OBJECT.value)),
            on="image_id",
            how="full",
            coalesce=True,
            maintain_order="left_right",
        )
        index = pl.col("label_index")
        rows = rows.with_columns(
            source=pl.lit(file),
            label=index.replace_strict(categories, default=None, return_dtype=pl.String),
            fault_code=pl.lit(None, pl.String),
        )
        orphan = pl.format("The image id {} is not in `images`", "image_id")
        rows = with_fault(rows, pl.col("image").is_null(), Code.BAD_LABEL, orphan)
        if categories:
            unknown = pl.format("The category id {} is not in `categories`", index)
            rows = with_fault(
                rows, index.is_not_null() & pl.col("label").is_null(), Code.UNKNOWN_CLASS, unknown
            )
        tables.append(rows)
        more += [name for key, name in categories.items() if names.setdefault(key, name) != name]
    return Labels(pl.concat(tables), names, tuple(more))


def _table(columns: tuple[str, ...], records: Iterable[tuple[Any, ...]]) -> pl.DataFrame:
    return table_of_rows(records, {name: LABEL_ROWS[name] for name in columns})


def _without_placeholder(document: Any) -> list[Any]:
    """Roboflow lists the project as category 0, the parent of the others and often the namesake of one."""
    entries = document.get("categories") or []
    if len(entries) < 2 or (entries[0]["id"], entries[0].get("supercategory")) != (0, "none"):
        return entries
    is_parent = all(entry.get("supercategory") == entries[0]["name"] for entry in entries[1:])
    annotations = (each for each in document["annotations"] if isinstance(each, dict))
    return entries[1:] if is_parent and all(each.get("category_id") != 0 for each in annotations) else entries


def _reporting_cvat_masks(session: SessionView, file: str, entries: Iterable[Any]) -> Iterator[Any]:
    """Pass `entries` on. CVAT, known by its `attributes`, exports every painted mask as a crowd."""
    count = 0
    for entry in entries:
        count += isinstance(entry, dict) and "attributes" in entry and entry.get("iscrowd") == 1
        yield entry
    if count:
        cause = f"It has {counted(count, 'object')} with `iscrowd`, which CVAT sets on every painted mask"
        session.findings.add(Code.CROWD_MASKS, file, f"{cause}. Crowds are not scored")


def _categories(entries: list[Any]) -> dict[int, str]:
    names: dict[int, str] = {}
    for entry in entries:
        name = text(entry["name"]) or ""
        if not name.strip() or names.setdefault(whole_number(entry["id"]), name) != name:
            raise ValueError(f"the id {entry['id']} needs exactly one name")
    return distinct_by_id(names)


def _image(entry: Any) -> tuple[Any, ...]:
    file = entry.get("file_name") or entry.get("coco_url") or entry["file_name"]
    size = optional_number(entry.get("width")), optional_number(entry.get("height"))
    return text(entry["id"]), text(file), *size


def _mask_sizes(images: pl.DataFrame) -> dict[str | None, list[float]]:
    """Height and width, by image id."""
    declared = images.select("image_id", "declared_height", "declared_width").iter_rows()
    return {image_id: size for image_id, *size in declared if all(size)}


def _objects(entries: Iterable[Any], sizes: dict[str | None, list[float]]) -> Iterator[tuple[Any, ...]]:
    for position, entry in enumerate(entries):
        image_id = None
        try:
            image_id = text(entry["image_id"])
            left, top, width, height = map(number, entry["bbox"]) if entry.get("bbox") else _NO_BOX
            crowd = flag(entry.get("iscrowd"))
            mask = _segmentation(entry.get("segmentation"), sizes.get(image_id))
            yield (
                *(image_id, text(entry.get("id")), whole_number(entry["category_id"])),
                *(left, top, width, height, optional_number(entry.get("area"))),
                *(crowd, crowd or flag(entry.get("ignore")), *mask, None),
            )
        except MALFORMED as error:
            blank = (None,) * (len(_OBJECT_COLUMNS) - 2)
            yield image_id, *blank, text(f"`annotations[{position}]` {explain(error)}")


def _segmentation(
    value: Any, size: list[float] | None
) -> tuple[list[list[float]] | None, list[int] | None, str | None]:
    if not value:
        return None, None, None
    if isinstance(value, dict):
        # With its sides swapped, a mask has the right number of pixels in the wrong places.
        if size and value.get("size") and [*map(number, value["size"])] != size:
            raise ValueError(f"its mask's `size` is {value['size']}, not the image's height and width")
        counts = value["counts"]
        return (None, None, text(counts)) if isinstance(counts, str) else (None, whole_numbers(counts), None)
    rings = value if isinstance(value[0], list) else [value]
    return [list(map(float, ring)) for ring in rings], None, None


FORMAT = LabelFormat(find, read)
