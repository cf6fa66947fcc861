"""Open our files with the labelling and training tools' own code. This runs in those tools' environments."""

import json
import sys
from pathlib import Path


def datumaro(folder, export):
    """Read cvat.xml with the reader of CVAT's own dataset library, and export it as that library does."""
    import datumaro as dm

    dataset = dm.Dataset.import_from(str(Path(folder, "cvat.xml")), "cvat")
    names = dataset.categories()[dm.AnnotationType.label]
    for name in ("cvat", "coco_instances"):
        dataset.export(str(Path(export, name)), name)
    return {
        item.id: [(names[each.label].name, each.type.name) for each in item.annotations] for item in dataset
    }


def label_studio(folder, export):
    """Validate the tasks against the interface, submit each as it stands, and convert that export to YOLO."""
    from label_studio_sdk.converter import Converter
    from label_studio_sdk.label_interface import LabelInterface

    config = Path(folder, "label_studio.xml").read_text()
    interface, tasks = LabelInterface(config), json.loads(Path(folder, "label_studio.json").read_text())
    interface.validate()
    valid = [
        interface.validate_task({"data": task["data"]})
        and interface.validate_prediction(task["predictions"][0])
        for task in tasks
    ]
    done = [
        {
            "id": at,
            "data": task["data"],
            "annotations": [{"id": at, "completed_by": 1, "result": task["predictions"][0]["result"]}],
        }
        for at, task in enumerate(tasks, 1)
    ]
    Path(export).mkdir()
    Path(export, "tasks.json").write_text(json.dumps(done))
    converter = Converter(config, None, download_resources=False)
    converter.convert_to_yolo(str(Path(export, "tasks.json")), str(Path(export, "yolo")), is_dir=False)
    return valid


def ultralytics(folder):
    """Return the numbers of frames and of objects in each split, as Ultralytics' own loader finds them."""
    from ultralytics.data import utils
    from ultralytics.data.dataset import YOLODataset

    utils.check_font = lambda *_: None  # it would download one
    data = utils.check_det_dataset(str(Path(folder, "data.yaml")), autodownload=False)
    loaded = {
        split: YOLODataset(data[split], data=data, task=data["task"], augment=False)
        for split in ("train", "val")
    }
    return {
        split: [len(each), sum(len(frame["cls"]) for frame in each.labels)] for split, each in loaded.items()
    }


if __name__ == "__main__":
    print("RESULT", json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
