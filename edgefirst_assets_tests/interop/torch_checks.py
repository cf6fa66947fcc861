"""Checks that run in the environment that has PyTorch: torch_checks.py CACHE START_METHOD."""

import json
import sys

import numpy as np
import torch
from torch.utils.data import DataLoader

import edgefirst_assets as ea


def samples_seen(dataset, method, collate):
    loader = DataLoader(
        dataset, batch_size=3, shuffle=True, num_workers=2, collate_fn=collate, multiprocessing_context=method
    )
    return [
        [f"{session}/{name}", int(image[20, 30, 0]), len(boxes), type(image).__name__]
        for batch in loader
        for session, name, image, boxes in zip(
            batch["session"], batch["name"], batch["image"], batch["boxes"], strict=True
        )
    ]


def check_devices(cache):
    moved = cache.transformed(ea.Normalize(ea.TensorSettings()), ea.ToDevice("meta", "tensor", "masks"))[0]
    assert (moved["tensor"].device.type, moved["tensor"].shape) == ("meta", (3, 32, 32))
    assert isinstance(moved["image"], np.ndarray)

    on_cpu = cache.transformed(ea.ToDevice("cpu", "image", "boxes"))
    on_cpu[0]["image"].add_(1)  # must not reach the file's read-only memory
    batch = ea.collate([on_cpu[0], on_cpu[1]])
    assert isinstance(batch["image"], torch.Tensor)
    back = ea.ToNumpy("image", "boxes")(batch)
    assert isinstance(back["boxes"][1], np.ndarray)
    np.testing.assert_array_equal(back["image"][0], cache[0].image)


if __name__ == "__main__":
    cache = ea.open_cache(sys.argv[1])
    check_devices(cache)
    chained = cache.transformed(ea.Keep("session", "name", "image", "boxes"), ea.CropResize(size=(32, 32)))
    runs = [(cache, ea.collate), (chained, ea.collate_torch)]
    print(json.dumps([samples_seen(dataset, sys.argv[2], collate) for dataset, collate in runs]))
