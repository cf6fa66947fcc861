"""Label Studio's JSON and JSON-MIN exports: a list of tasks, each an image or a video."""

import contextlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from posixpath import basename, dirname, join
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.captures.containers.recordings import Recording
from edgefirst_assets.captures.filenames import (
    MESSAGE_SUFFIXES,
    is_image,
    is_recording,
    suffix_of,
    without_suffix,
)
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats import regions
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import BOX, LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.regions import INDEX, PART_OF, SCORE, Record
from edgefirst_assets.captures.formats.tool_labels import placed
from edgefirst_assets.captures.formats.values import (
    MALFORMED,
    explain,
    number,
    optional_number,
    text,
    whole_number,
)
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.limits import MAX_SEQUENCE_FRAMES
from edgefirst_assets.text.wording import some_of

_RGBA = 4
_RATIO = "ratio"  # in a track: the video's frames for each frame that Label Studio counted
_MOVING = ("x", "y", "width", "height", "rotation")

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_HARMLESS_RESULTS = ("relation", "textarea", "rating", "number", "datetime")
_RESULT_FIELDS = {
    "value",
    "id",
    "type",
    "from_name",
    "to_name",
    "origin",
    "score",
    "parentID",
    "readonly",
    "hidden",
}


def geometry(
    value: Mapping[str, Any], size: tuple[float | None, float | None], label: str | None
) -> Record | None:
    """Return a region's shape, or None if `value` is not a shape.

    Coordinates are normalised, so that the shape still fits an image that was resized after labelling.
    """
    if "rle" in value:
        return regions.mask_record(_brush(value["rle"], regions.frame_size(size)), 0, 0, size) | {
            "normalised": True
        }
    # Rotation must be applied in pixels.
    sides = regions.frame_size(size) if number(value.get("rotation") or 0) else (100, 100)
    shape = _in_pixels(value, sides, label)
    if shape is None:
        return None
    for key, period in (("corners", sides), ("keypoints", (*sides, 1))):
        if key in shape:
            shape[key] = [each / side for each, side in zip(shape[key], itertools.cycle(period))]
    if "rings" in shape:
        shape["rings"] = [[each / side for each, side in zip(shape["rings"][0], itertools.cycle(sides))]]
    box = {key: shape[key] / side for key, side in zip(BOX, sides * 2, strict=True) if key in shape}
    return shape | box | {"normalised": True}


def along_track(value: Mapping[str, Any]) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield the zero-based frame index and the box for each frame of a video track.

    The box is interpolated linearly from each enabled keyframe to the next.
    """
    keys = sorted(value["sequence"], key=lambda key: whole_number(key["frame"]))
    ratio = number(value.get(_RATIO, 1))
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        start = round((whole_number(key["frame"]) - 1) * ratio, 6)
        last = max(whole_number(value.get("framesCount", 0)), math.floor(start) + 1)
        end = round((whole_number(following["frame"]) - 1) * ratio, 6) if following else last
        if not 0 <= start <= end < MAX_SEQUENCE_FRAMES:
            raise ValueError(f"its frames run from {start + 1:g} to {end + 1:g}")
        stop = (
            math.ceil(end)
            if key.get("enabled")
            else min(math.ceil(start) + 1, math.ceil(end) if following else last)
        )
        for frame in range(math.ceil(start), stop):
            share = (frame - start) / ((end - start) or 1) * bool(key.get("enabled"))
            pairs = (
                (name, number(key.get(name, 0)), number((following or key).get(name, 0))) for name in _MOVING
            )
            yield frame, {name: here + (there - here) * share for name, here, there in pairs}


def _in_pixels(value: Mapping[str, Any], sides: tuple[int, int], label: str | None) -> Record | None:
    def scaled(x: Any, y: Any) -> tuple[float, float]:
        return number(x) * sides[0] / 100, number(y) * sides[1] / 100

    if "points" in value:
        return regions.outline([scaled(x, y) for x, y in value["points"]])
    if "x" not in value:
        return None
    origin, rotation = scaled(value["x"], value["y"]), number(value.get("rotation") or 0)
    if "radiusX" in value:
        return regions.ellipse(origin, scaled(value["radiusX"], value["radiusY"]), rotation)
    if "height" not in value:
        return regions.keypoints([(label, *origin, 2)])
    width, height = scaled(value["width"], value["height"])
    if not rotation:
        return regions.rectangle(*origin, width, height)
    # Unlike CVAT, Label Studio rotates a box about its top-left corner.
    return regions.quadrilateral(
        regions.turned([(0, 0), (width, 0), (width, height), (0, height)], rotation, origin)
    )


def _brush(packed: list[int], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Decode a brush mask to H x W. It is run-length encoded RGBA, with four bit widths for the lengths."""
    bits, at = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    widths = [take(4) + 1 for _ in range(4)]
    if total != size[0] * size[1] * _RGBA:
        raise ValueError(f"its mask is not {size[0]} x {size[1]}")
    values, done = np.zeros(total, bool), 0
    while done < total:
        is_run, length = take(1), take(widths[take(2)]) + 1
        values[done : done + length] = take(word) > 0 if is_run else [take(word) > 0 for _ in range(length)]
        done += length
    return values[_RGBA - 1 :: _RGBA].reshape(size[::-1])


_RESULT_FIELDS |= {"original_width", "original_height", "image_rotation"}
_JSON_MIN_FIELDS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


def find(session: SessionView) -> list[str]:
    files = session.json_files(["from_name", "annotation_id", "was_cancelled", "completed_by"])
    return [file for file in files if tasks_in(session.files.json(file))]


def tasks_in(document: Any) -> list[Any]:
    """Return the document's tasks, or an empty list if it is not a Label Studio export."""
    tasks = document if isinstance(document, list) else [document]
    marks = (
        {"data", "annotations"},
        {"data", "completions"},
        {"data", "predictions"},
        {"annotation_id", "annotator"},
    )
    return (
        tasks
        if any(isinstance(task, dict) and task.keys() >= mark for task in tasks for mark in marks)
        else []
    )


def read(session: SessionView, files: list[str]) -> Labels:
    rows = list[Record]()
    for file in files:
        disputed = []
        for position, task in enumerate(tasks_in(session.files.json(file)), 1):
            try:
                media, annotations = media_of(task, session.frames.has), _annotations(task)
            except MALFORMED as error:
                raise UnreadableFileError(file, f"Task {position} {explain(error)}") from error
            disputed += [media] if len(annotations) > 1 else []
            for results in annotations[-1:]:
                found = records(file, media, _in_video_frames(session, file, media, results), session.fields)
                # A region that was accepted from a model keeps its score.
                unscored = (each | {SCORE: 1} for each in found)
                rows += placed(session, file, unscored, [without_suffix(basename(media))])
        if disputed:
            cause = f"Of the several annotations of {some_of(disputed)}, the latest is used"
            session.findings.add(
                Code.DOUBTFUL, file, cause, remedy="Mark one as ground truth, or delete the others."
            )
    return Labels(label_rows(rows), declared_names(session))


def _in_video_frames(session: SessionView, file: str, media: str, results: Any) -> Any:
    """Have a video's keyframes placed by time. Label Studio counts 24 frames a second by default."""
    if not is_recording(media):
        return results
    sequence = session.frames.sequence_near(
        file, [without_suffix(basename(media))], session.files.source.name
    )
    is_a_video = sequence.recording and suffix_of(sequence.recording) not in MESSAGE_SUFFIXES
    rate = Recording(session.files.source.root / str(sequence.recording)).frame_rate() if is_a_video else None

    def with_ratio(value: Any) -> Any:
        last = max(value["sequence"], key=lambda key: number(key["frame"]))
        count, seconds = (
            (value["framesCount"], value["duration"])
            if value.get("duration")
            else (last["frame"], last["time"])
        )
        if rate is None or abs(rate * number(seconds) - number(count)) <= 1:
            return value
        ratio = rate * number(seconds) / number(count)
        counted = (
            {"framesCount": min(round(value["framesCount"] * ratio), len(sequence.frames))}
            if "framesCount" in value
            else {}
        )
        return value | counted | {_RATIO: ratio}

    def of_result(result: Any) -> Any:
        with contextlib.suppress(*MALFORMED, ZeroDivisionError):  # it has no times, or `records` reports it
            return result | {"value": with_ratio(result["value"])}
        return result

    return [*map(of_result, results)] if isinstance(results, list) else results


def media_of(task: Any, exists: Callable[[str], bool]) -> str:
    """Return the path of a task's image or video, without its upload prefix unless that path `exists`."""
    values = {key: value for key, value in task.get("data", task).items() if isinstance(value, str)}
    paths = {key: _path_of(value) for key, value in values.items()}
    named = [path for key, path in paths.items() if key in ("image", "img", "video")]
    found = named or [path for path in paths.values() if is_image(path) or is_recording(path)]
    if len(found) != 1:
        raise ValueError("its data must name exactly one image or video")
    plain = join(dirname(found[0]), _UPLOAD_PREFIX.sub("", basename(found[0])))
    return text(found[0] if exists(found[0]) else plain) or ""


def records(file: str, media: str, results: Any, fields: UnreadFields) -> Iterator[Record]:
    """Yield the records for the `result` list of one annotation or prediction."""
    frame: Record = {"image": media}
    try:
        by_region = defaultdict(list)
        for position, result in enumerate(results):
            if result["type"] not in _HARMLESS_RESULTS:
                fields.check(file, result, _RESULT_FIELDS)
                by_region[text(result.get("id")) or position].append(result)
        parts = [part for same in by_region.values() for part in _parts(file, same, fields)]
        counts = [whole_number(each[0]["value"].get("framesCount", 0)) for each in by_region.values()]
        frames = [{INDEX: index} for index in range(min(max(counts, default=0), MAX_SEQUENCE_FRAMES))]
    except MALFORMED as error:
        yield frame | {"fault": text(f"A result for {media} {explain(error)}")}
        return
    yield from frames if is_recording(media) else [frame]
    for found in regions.merge_parts(
        parts, (parts[0]["declared_width"], parts[0]["declared_height"]) if parts else ()
    ):
        if "kind" not in found:
            fields.add_shape(file, "keypointlabels")
        elif is_recording(media) and INDEX not in found:
            fields.add_shape(file, "choices")
        else:
            yield frame | found


def _path_of(address: str) -> str:
    if "://" not in address and "?d=" not in address:
        return unquote(address) if address.startswith("/data/") else address
    parts = urlsplit(address)
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[0]


def _annotations(task: Any) -> list[Any]:
    """Return the `result` list of each annotation that counts, the latest last."""
    if "data" not in task:
        return [list(_results_of_min(task))] if task.get("annotation_id") else []
    done = [
        each for each in task.get("annotations", task.get("completions", ())) if not each.get("was_cancelled")
    ]
    done = [each for each in done if each.get("ground_truth")] or done
    return [each["result"] for each in sorted(done, key=lambda each: str(each.get("updated_at") or ""))]


def _results_of_min(task: Any) -> Iterator[Any]:
    """Yield the `result` entries of a JSON-MIN task, which stores each control's values under its name."""
    for name in task.keys() - _JSON_MIN_FIELDS:
        value = task[name]
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield from (
                {**{key: each[key] for key in each.keys() & _RESULT_FIELDS}, "type": name, "value": each}
                for each in value
            )
        elif "choice" in name:
            yield {"type": "choices", "value": value if isinstance(value, dict) else {"choices": [value]}}


def _parts(file: str, results: list[Any], fields: UnreadFields) -> list[Record]:
    """Return one region's records. Its shape, label and attributes may be separate entries of `results`."""
    first = results[0]
    value = {key: each for result in results for key, each in result["value"].items()}
    labels = list(dict.fromkeys(text(name) for key in value if key.endswith("labels") for name in value[key]))
    size = optional_number(first.get("original_width")), optional_number(first.get("original_height"))
    shared = {"declared_width": size[0], "declared_height": size[1], "label": next(iter(labels), None)}
    shared |= {SCORE: number(first["score"])} if first.get("score") is not None else {}
    choices = [text(name) or "" for name in value.get("choices", ())]
    if len(labels) > 1:
        raise ValueError(f"one region has the labels {labels[0]} and {labels[1]}")
    if "sequence" in value:
        shared["object_id"] = text(first.get("id"))
        return [
            shared | (geometry(box, size, None) or {}) | {INDEX: index} for index, box in along_track(value)
        ]
    if (shape := geometry(value, size, labels[0] if labels else None)) is not None:
        stated, others = regions.split_attributes(dict.fromkeys(choices, True))
        if others:
            fields.check(file, {str(results[-1].get("from_name", "choices")): True}, set())
        # A keypoint belongs to the region that it is nested under.
        owner = first.get("id") if "kind" in shape else first.get("parentID")
        return [shared | shape | stated | {PART_OF: text(owner)}]
    if not choices:
        fields.add_shape(file, str(first["type"]))
    return [shared | {"kind": Kind.CLASS.value, "label": name} for name in choices]


FORMAT = LabelFormat(find, read)
