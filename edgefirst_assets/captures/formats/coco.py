"""COCO JSON: boxes, polygons and RLE masks, in pixels."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import (
    BOX,
    LABEL_ROWS,
    LabelFormat,
    Labels,
    SessionView,
    with_fault,
)
from edgefirst_assets.captures.formats.names_files import distinct_by_id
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
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.skeletons import Skeleton, skeleton_from
from edgefirst_assets.storage.tables import table_of_rows
from edgefirst_assets.text.decoding import JSON_LISTS
from edgefirst_assets.text.wording import counted

_IMAGE_COLUMNS = ("image_id", "image", "declared_width", "declared_height")
_OBJECT_COLUMNS = (
    *("image_id", "object_id", "label_index", *BOX, "area"),
    *("iscrowd", "ignore", "difficult", "rings", "runs", "rle", "corners", "keypoints", "fault"),
)
_FILE_FIELDS = {"images", "annotations", "categories", "info", "licenses", "type", "videos"}
_IMAGE_FIELDS = {"id", "file_name", "width", "height", "not_exhaustive_category_ids", "neg_category_ids"}
_CATEGORY_FIELDS = {"id", "name", "supercategory", "keypoints", "skeleton", "sigmas", "isthing"}
_CATEGORY_FIELDS |= {"synset", "synonyms", "def", "frequency", "image_count", "instance_count"}  # LVIS's
_OBJECT_FIELDS = {"id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "ignore"}
_OBJECT_FIELDS |= {"keypoints", "num_keypoints"}
_ATTRIBUTE_FIELDS = {"attributes", "obb", "rotation", "track_id", "keyframe", "isbbox"}
_POSE_COLUMNS = ("image_id", "object_id", "label_index", "keypoints")
_POSE_FILE_NAME = "person_keypoints"
_NO_BOX = (None,) * 4


def find(session: SessionView) -> list[str]:
    documents = {file: session.files.json(file) for file in session.json_files(["file_name", "categories"])}
    found = [file for file, document in documents.items() if _is_coco(document)]
    # COCO's own download has captions, and repeats the instances in files for keypoints and panoptic masks.
    session.used.update(file for file, document in documents.items() if _is_like_coco(document))
    found = [file for file in found if "segments_info" not in _first(documents[file])] or found
    return [file for file in found if _POSE_FILE_NAME not in file] or found


def _is_like_coco(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get("annotations"), JSON_LISTS)
        and "images" in document
    )


def _is_coco(document: Any) -> bool:
    return _is_like_coco(document) and "caption" not in _first(document)


def _first(document: Any) -> dict[str, Any]:
    first = next(iter(document["annotations"]), None)
    return first if isinstance(first, dict) else {}


def read(session: SessionView, files: list[str]) -> Labels:
    tables, names, more = [], dict[int, str](), list[str]()
    poses, skeletons = _poses_beside(session, files)
    for file in files:
        document = session.files.json(file)
        if "segments_info" in _first(document):
            remedy = "Convert it to COCO's instances format, or to a PNG of class indices for each image."
            raise UnreadableFileError(file, "It is COCO panoptic JSON, which is not read", remedy)
        try:
            categories = _categories(_without_placeholder(document))
            images = _table(_IMAGE_COLUMNS, map(_image, document["images"]))
            skeletons |= _skeletons(document)
            joints = {key: [*skeletons[name].names] for key, name in categories.items() if name in skeletons}
            partial, checked = _federated(document["images"], categories)
            session.fields.check(file, document, _FILE_FIELDS)
            for key, known in (("images", _IMAGE_FIELDS), ("categories", _CATEGORY_FIELDS)):
                for entry in document.get(key) or ():
                    session.fields.check(file, entry, known)
        except MALFORMED as error:
            raise UnreadableFileError(
                file, f"An entry of `images` or `categories` {explain(error)}"
            ) from error
        if (repeated := images.filter(pl.col("image_id").is_duplicated())).height:
            raise UnreadableFileError(file, f"Several images have the id {repeated['image_id'][0]}")
        entries = _reporting_cvat_masks(session, file, document["annotations"])
        records = _objects(entries, _mask_sizes(images), file, session.fields)
        objects = table_of_rows(records, _schema(_OBJECT_COLUMNS), session.rings.set_aside)
        objects = objects.update(poses, on=_POSE_COLUMNS[:-1]) if poses.height else objects
        objects = pl.concat(
            [objects, _table(("image_id", "label_index", *BOX, "iscrowd", "ignore"), partial)], how="diagonal"
        )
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
            keypoint_names=pl.when(pl.col("keypoints").is_not_null()).then(_looked_up(index, joints)),
        )
        rows = rows.with_columns(
            checked_classes=_looked_up(pl.col("image_id"), checked).list.set_union(
                pl.col("label").drop_nulls().implode().over("image_id")
            )
            if checked
            else pl.lit(None, LABEL_ROWS["checked_classes"])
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
    return Labels(pl.concat(tables), names, tuple(more), skeletons=skeletons)


def _poses_beside(session: SessionView, files: list[str]) -> tuple[pl.DataFrame, dict[str, Skeleton]]:
    """Read keypoints and skeletons from the `person_keypoints` files beside the instances files.

    COCO's download lists its people in both, under the same ids, but only the former have keypoints.
    """
    tables, skeletons = [_table(_POSE_COLUMNS, ())], dict[str, Skeleton]()
    for file in session.files.with_suffix([".json"]):
        if _POSE_FILE_NAME in file and file in session.used and file not in files:
            document = session.files.json(file)
            entries = (each for each in document["annotations"] if each.get("keypoints"))
            try:
                skeletons |= _skeletons(document)
                tables.append(_table(_POSE_COLUMNS, map(_pose, entries)))
            except MALFORMED as error:
                raise UnreadableFileError(file, f"A category or an annotation {explain(error)}") from error
    return pl.concat(tables).unique(_POSE_COLUMNS[:-1], keep="none"), skeletons


def _pose(entry: Any) -> tuple[Any, ...]:
    ids = text(entry["image_id"]), text(entry.get("id")), whole_number(entry["category_id"])
    return *ids, [*map(number, entry["keypoints"])]


def _skeletons(document: Any) -> dict[str, Skeleton]:
    found = {}
    for entry in document.get("categories") or ():
        if entry.get("keypoints"):
            stated = skeleton_from(entry["keypoints"], entry.get("sigmas") or ())
            # Edges are used only for drawing, and CVAT numbers them by its own ids, so bad ones are skipped.
            with contextlib.suppress(*MALFORMED):
                stated = skeleton_from(stated.names, stated.sigmas, entry.get("skeleton") or ())
            found[(text(entry["name"]) or "").strip()] = stated
    return found


def _table(columns: tuple[str, ...], records: Iterable[tuple[Any, ...]]) -> pl.DataFrame:
    return table_of_rows(records, _schema(columns))


def _schema(columns: tuple[str, ...]) -> dict[str, pl.DataType]:
    return {name: LABEL_ROWS[name] for name in columns}


def _looked_up(key: pl.Expr, lists: Mapping[Any, list[Any]]) -> pl.Expr:
    names = pl.List(pl.String)
    if not lists:
        return pl.lit(None, names)
    places = key.replace_strict(list(lists), range(len(lists)), default=None, return_dtype=pl.UInt32)
    return pl.lit(pl.Series(list(lists.values()), dtype=names)).gather(places)


def _federated(
    images: list[Any], categories: Mapping[int, str]
) -> tuple[list[tuple[Any, ...]], dict[str | None, list[str]]]:
    """Return the crowd rows and the absent classes of each image, from LVIS's federated labels.

    A class that is not exhaustively labelled gets a crowd region over the whole image. A class that is
    neither labelled nor listed as absent was not checked.
    """
    crowds, absent = [], {}
    for entry in images:
        for category in entry.get("not_exhaustive_category_ids") or ():
            sides = number(entry["width"]), number(entry["height"])
            crowds.append((text(entry["id"]), whole_number(category), 0, 0, *sides, True, True))
        if entry.get("neg_category_ids") is not None:
            absent[text(entry["id"])] = [categories[whole_number(each)] for each in entry["neg_category_ids"]]
    return crowds, absent


def _without_placeholder(document: Any) -> list[Any]:
    """Return the categories without Roboflow's category 0, which stands for the project.

    It is the supercategory of all the others, and often has the same name as one of them.
    """
    entries = document.get("categories") or []
    if len(entries) < 2 or (entries[0]["id"], entries[0].get("supercategory")) != (0, "none"):
        return entries
    is_parent = all(entry.get("supercategory") == entries[0]["name"] for entry in entries[1:])
    annotations = (each for each in document["annotations"] if isinstance(each, dict))
    return entries[1:] if is_parent and all(each.get("category_id") != 0 for each in annotations) else entries


def _reporting_cvat_masks(session: SessionView, file: str, entries: Iterable[Any]) -> Iterator[Any]:
    """Yield `entries`, then warn of any crowds from CVAT, which exports every painted mask as a crowd.

    CVAT's annotations are recognised by their `attributes`.
    """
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
    """Return the declared [height, width] of each image, by image id."""
    declared = images.select("image_id", "declared_height", "declared_width").iter_rows()
    return {image_id: size for image_id, *size in declared if all(size)}


def _objects(
    entries: Iterable[Any], sizes: dict[str | None, list[float]], file: str, fields: UnreadFields
) -> Iterator[tuple[Any, ...]]:
    for position, entry in enumerate(entries):
        image_id = None
        try:
            image_id = text(entry["image_id"])
            left, top, width, height = map(number, entry["bbox"]) if entry.get("bbox") else _NO_BOX
            box = left, top, width, height
            more = {} if entry.keys() <= _OBJECT_FIELDS else _extra_fields(entry, box, file, fields)
            crowd = flag(entry.get("iscrowd")) or "iscrowd" in more
            mask = _segmentation(entry.get("segmentation"), sizes.get(image_id))
            points = [*map(number, entry["keypoints"])] if entry.get("keypoints") else None
            yield (
                *(image_id, text(more.get("object_id", entry.get("id"))), whole_number(entry["category_id"])),
                *([more[name] for name in BOX] if "corners" in more else box),
                optional_number(entry.get("area")),
                *(crowd, crowd or flag(entry.get("ignore")) or "ignore" in more, "difficult" in more),
                *(*mask, more.get("corners"), points, None),
            )
        except MALFORMED as error:
            blank = (None,) * (len(_OBJECT_COLUMNS) - 2)
            yield image_id, *blank, text(f"`annotations[{position}]` {explain(error)}")


def _extra_fields(entry: Any, box: tuple[Any, ...], file: str, fields: UnreadFields) -> regions.Record:
    """Read an annotation's non-standard fields.

    CVAT stores an oriented box as the box before rotation, with the angle in its `attributes`.
    """
    own = {key: entry[key] for key in entry.keys() - _OBJECT_FIELDS}
    own |= entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    stated, others = regions.split_attributes(own)
    fields.check(file, others, _ATTRIBUTE_FIELDS)
    if stated.get(regions.SCORE, 1) != 1:
        fields.add(file, regions.SCORE)
    if others.get("track_id") is not None:
        stated["object_id"] = others["track_id"]
    if others.get("obb"):
        stated |= regions.oriented_box(*map(number, others["obb"]))
    elif box != _NO_BOX and (rotation := optional_number(others.get("rotation"))):
        stated |= regions.rectangle(box[0], box[1], box[2], box[3], rotation)
    return stated


def _segmentation(
    value: Any, size: list[float] | None
) -> tuple[list[list[float]] | None, list[int] | None, str | None]:
    if not value:
        return None, None, None
    if isinstance(value, dict):
        # With width and height swapped, a mask has the right number of pixels in the wrong places.
        if size and value.get("size") and [*map(number, value["size"])] != size:
            raise ValueError(f"its mask's `size` is {value['size']}, not the image's height and width")
        counts = value["counts"]
        return (None, None, text(counts)) if isinstance(counts, str) else (None, whole_numbers(counts), None)
    rings = value if isinstance(value[0], list) else [value]
    return [list(map(float, ring)) for ring in rings], None, None


FORMAT = LabelFormat(find, read)
