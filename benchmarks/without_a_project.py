"""`val` on the 129 photos, against the stock command on the same."""

from functools import partial
from pathlib import Path

from benchmarks.measuring import COMMAND, SHARED, from_empty_store, in_turn, judge, measure

PHOTOS = SHARED / "data/coco_val2017_129"
MODELS = ("yolov8n_full_integer_quant_224.tflite", "yolov8n-int8.tflite")


def val(scratch: Path, repeats: int) -> None:
    (scratch / "sessions").mkdir()
    (scratch / "sessions/photos").symlink_to(PHOTOS)
    for model in (SHARED / "models" / name for name in MODELS):
        print(f"  {model.name}:")
        (scratch / "edgefirst-assets.toml").write_text(f'[models.m]\npath = "{model}"\n')
        command = [COMMAND, "val", model, PHOTOS]
        contenders = {
            "stock": lambda: from_empty_store(scratch),
            "val": partial(measure, command, scratch),
            "val --out": partial(measure, [*command, "--out", "out"], scratch),
        }
        times = in_turn(contenders, repeats)
        for name in ("val", "val --out"):
            judge(
                f"{name} over the stock command", times[name].seconds / times["stock"].seconds, at_most=0.75
            )
