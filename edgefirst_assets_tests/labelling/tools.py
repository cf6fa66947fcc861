"""Stand in for a person at a labelling tool: take a batch, and export labels as the tool does."""

import json
import zipfile
from xml.etree import ElementTree

from edgefirst_assets_tests.captures.tool_files import cvat, cvat_box, tag


def batch_of(folder):
    return json.loads((folder / "frames.json").read_text())["frames"]


def shown(folder):
    """The boxes that the tool shows at first, by image."""
    found = {}
    for image in ElementTree.parse(folder / "cvat.xml").iter("image"):
        ends = ([float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")] for box in image)
        boxes = ([left, top, right - left, bottom - top] for left, top, right, bottom in ends)
        found[image.get("name")] = list(zip((box.get("label") for box in image), boxes, strict=True))
    return found


def export_cvat(folder, labels):
    """Write "CVAT for images 1.1", which comes as a ZIP. `labels` has each image's classes and boxes."""
    sizes = {each["image"]: each["size"] for each in batch_of(folder)}
    images = (
        tag(
            "image",
            "".join(cvat_box(name, *box, source="manual", z_order=0) for name, box in own),
            id=at,
            name=image,
            width=sizes[image][0],
            height=sizes[image][1],
        )
        for at, (image, own) in enumerate(labels.items())
    )
    path = folder.with_name(f"{folder.name}-cvat.zip")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "annotations.xml", cvat(*images, meta="<mode>annotation</mode><subset>Train</subset>")
        )
    return path


def export_label_studio(folder, labels):
    """Write Label Studio's JSON for images that were uploaded, which gives their names a prefix."""
    sizes, tasks = {each["image"]: each["size"] for each in batch_of(folder)}, []
    for at, (image, own) in enumerate(labels.items(), 1):
        width, height = sizes[image]
        results = [
            {"id": f"r{number}", "from_name": "label", "to_name": "image", "type": "rectanglelabels"}
            | {"original_width": width, "original_height": height, "image_rotation": 0, "origin": "manual"}
            | {
                "value": {
                    "x": 100 * x / width,
                    "y": 100 * y / height,
                    "width": 100 * w / width,
                    "height": 100 * h / height,
                }
                | {"rotation": 0, "rectanglelabels": [name]}
            }
            for number, (name, (x, y, w, h)) in enumerate(own)
        ]
        answer = {"id": at, "completed_by": 1, "result": results, "was_cancelled": False}
        tasks.append(
            {"id": at, "data": {"image": f"/data/upload/1/0f3a9c1e-{image}"}, "annotations": [answer]}
        )
    path = folder.with_name(f"{folder.name}-project-1.json")
    path.write_text(json.dumps(tasks))
    return path


def export_yolo(folder, labels):
    """Write Label Studio's YOLO export, which renames the images."""
    sizes, out = (
        {each["image"]: each["size"] for each in batch_of(folder)},
        folder.with_name(f"{folder.name}-yolo"),
    )
    classes = sorted({name for own in labels.values() for name, _ in own})
    for part in ("images", "labels"):
        (out / part).mkdir(parents=True)
    (out / "classes.txt").write_text("".join(f"{name}\n" for name in classes))
    for image, own in labels.items():
        width, height = sizes[image]
        (out / "images" / f"0f3a9c1e-{image}").write_bytes((folder / "images" / image).read_bytes())
        (out / "labels" / f"0f3a9c1e-{image}").with_suffix(".txt").write_text(
            "".join(
                f"{classes.index(name)} {(x + w / 2) / width} {(y + h / 2) / height} {w / width} "
                f"{h / height}\n"
                for name, (x, y, w, h) in own
            )
        )
    return out


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
