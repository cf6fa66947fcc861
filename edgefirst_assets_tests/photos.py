"""Projects made of the reference photos and models."""

import json

from PIL import Image

from edgefirst_assets_tests.toy import STOCK_COMMAND, read_results, run_command

YOLOX = 'decoder = "yolox"\nfit = "pad"\nchannels = "bgr"\nnormalize = "raw"\nlabels = "coco_labels.txt"'


def deal_coco(document, folder, count, write_image):
    """Deal a COCO document's images round-robin, by id, into sessions. Returns each session's image ids."""
    images, sessions = sorted(document["images"], key=lambda image: image["id"]), {}
    for index in range(count):
        session, own = folder / "sessions" / f"s{index}", images[index::count]
        session.mkdir(parents=True)
        sessions[session.name] = ids = {image["id"] for image in own}
        annotations = [row for row in document["annotations"] if row["image_id"] in ids]
        (session / "instances.json").write_text(
            json.dumps(document | {"images": own, "annotations": annotations})
        )
        for image in own:
            write_image(session / image["file_name"], image)
    return sessions


def deal_photos(shared, folder, count):
    source = shared / "data/coco_val2017_129"
    document = json.loads((source / "instances.json").read_text())
    return deal_coco(document, folder, count, lambda path, _: path.symlink_to(source / "images" / path.name))


def deal_results(results, folder, sessions):
    folder.mkdir()
    for name, ids in sessions.items():
        (folder / f"{name}.json").write_text(json.dumps([row for row in results if row["image_id"] in ids]))


def model_block(shared, name, file, settings='nms = "per_class"'):
    settings += f"\n{YOLOX}" if file.startswith("yolox") else ""
    settings = settings.replace('labels = "', f'labels = "{shared}/models/')
    return f'[models.{name}]\npath = "{shared}/models/{file}"\n{settings}\n'


def materialize(folder, config, *, exit_code=0):
    """Run the stock Dagster command with no DAGSTER_HOME, and return metrics.json."""
    (folder / "edgefirst-assets.toml").write_text(config)
    finished = run_command(STOCK_COMMAND, folder)
    assert finished.returncode == exit_code, finished.stdout
    return read_results(folder)


def write_sheets(shared, session, count=21):
    """Sheets of 1920 x 1280, each with six reference photos at the corners of cells of 640 pixels."""
    source = shared / "data/coco_val2017_129"
    document = json.loads((source / "instances.json").read_text())
    photos = sorted(document["images"], key=lambda image: image["id"])
    images, annotations = [], []
    session.mkdir(parents=True)
    for number in range(count):
        sheet = Image.new("RGB", (1920, 1280), (114, 114, 114))
        for cell, photo in enumerate(photos[6 * number : 6 * number + 6]):
            x, y = cell % 3 * 640, cell // 3 * 640
            with Image.open(source / "images" / photo["file_name"]) as picture:
                sheet.paste(picture.convert("RGB"), (x, y))
            for row in (row for row in document["annotations"] if row["image_id"] == photo["id"]):
                left, top, width, height = row["bbox"]
                kept = {key: row[key] for key in ("id", "category_id", "iscrowd", "area")}
                annotations.append(kept | {"image_id": number, "bbox": [left + x, top + y, width, height]})
        images.append({"id": number, "file_name": f"sheet{number:02}.png", "width": 1920, "height": 1280})
        sheet.save(session / images[-1]["file_name"], compress_level=1)
    labels = {"images": images, "annotations": annotations, "categories": document["categories"]}
    (session / "instances.json").write_text(json.dumps(labels))
