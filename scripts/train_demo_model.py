"""Train the demo's detector on generated streets, and export it as float and int8 ONNX.

Needs PyTorch beside this package's development tools:

    .venv/bin/pip install torch && .venv/bin/python scripts/train_demo_model.py
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

from edgefirst_assets import demo
from edgefirst_assets.demo import street
from edgefirst_assets.demo.drawing import WEATHERS
from edgefirst_assets.demo.road_users import ROAD_USERS
from edgefirst_assets.imaging.geometry import plan_transform, xywh_to_xyxy
from edgefirst_assets.imaging.recipe import Recipe

CLASSES = list(ROAD_USERS)
RECIPE = Recipe(256, 144)
STRIDE = 8
FIRST_SEED = 1000  # the demo's own sessions have lower seeds, so the model has not seen them
BATCH = 16
# Night and fog are rare in training, which leaves the report weak slices to show.
TRAINING_WEATHERS = 3 * ["day", "overcast", "dusk", "rain"] + ["night", "fog"]

_rows, _columns = np.indices((RECIPE.height // STRIDE, RECIPE.width // STRIDE)).reshape(2, -1)
CENTRES = ((np.stack([_columns, _rows]) + 0.5) * STRIDE).astype(np.float32)  # 2 x cells


def block(inputs, outputs, stride=1, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Detector(nn.Module):
    """One box and one score for each class in every cell, laid out as YOLOv8's split outputs."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(block(3, 16, 2), block(16, 24, 2), block(24, 32, 2), block(32, 32))
        self.coarse = nn.Sequential(
            block(32, 48, 2),
            block(48, 48),
            block(48, 48, dilation=2),
            nn.Conv2d(48, 32, 1),
            nn.Upsample(None, 2),
        )
        self.merge = block(32, 40)
        self.distances, self.logits = nn.Conv2d(40, 4, 1), nn.Conv2d(40, len(CLASSES), 1)
        nn.init.constant_(self.logits.bias, -4)
        self.register_buffer("centres", torch.from_numpy(CENTRES))

    def corners_and_logits(self, images):
        fine = self.fine(images)
        features = self.merge(fine + self.coarse(fine))
        distances = self.distances(features).flatten(2).exp() * STRIDE
        return (
            self.centres - distances[:, :2],
            self.centres + distances[:, 2:],
            self.logits(features).flatten(2),
        )

    def forward(self, images):
        low, high, logits = self.corners_and_logits(images)
        return torch.cat([(low + high) / 2, high - low], 1), logits.sigmoid()


def generate(drives):
    """Fitted images, and for each cell the class (or -1) and the xyxy box that it should report."""
    transform = plan_transform(RECIPE, (street.WIDTH, street.HEIGHT))
    images, classes, boxes = [], [], []
    for index in range(drives):
        weather = WEATHERS[TRAINING_WEATHERS[index % len(TRAINING_WEATHERS)]]
        for image, labels in street.drive(FIRST_SEED + index, weather, 10):
            cell_classes, cell_boxes = (
                np.full(CENTRES.shape[1], -1),
                np.zeros((CENTRES.shape[1], 4), np.float32),
            )
            for name, box in sorted(labels, key=lambda label: -label.box[2] * label.box[3]):
                (xyxy,) = transform.boxes_to_input(xywh_to_xyxy(np.array([box])))
                offsets = np.abs(CENTRES.T - (xyxy[:2] + xyxy[2:]) / 2)
                near = (offsets <= np.clip((xyxy[2:] - xyxy[:2]) * 0.3, STRIDE / 2, STRIDE)).all(axis=1)
                cell_classes[near], cell_boxes[near] = CLASSES.index(name), xyxy
            images.append(transform.image_to_input(image, RECIPE))
            classes.append(cell_classes)
            boxes.append(cell_boxes)
    return tuple(torch.from_numpy(np.stack(each)) for each in (images, classes, boxes))


def as_input(images):
    return images.permute(0, 3, 1, 2).float() / 255


def loss_of(model, images, classes, boxes):
    """Generalised IoU for boxes, and a focal loss whose target is the IoU, so that scores rank boxes."""
    low, high, logits = (each.transpose(1, 2) for each in model.corners_and_logits(as_input(images)))
    taken = classes >= 0
    low, high, true_low, true_high = low[taken], high[taken], boxes[taken][:, :2], boxes[taken][:, 2:]
    shared = (torch.minimum(high, true_high) - torch.maximum(low, true_low)).clamp(min=0).prod(1)
    union = (high - low).prod(1) + (true_high - true_low).prod(1) - shared
    hull = (torch.maximum(high, true_high) - torch.minimum(low, true_low)).prod(1)
    iou = shared / union
    targets = torch.zeros_like(logits)
    targets[taken] = functional.one_hot(classes[taken], len(CLASSES)) * iou.detach().clamp(min=0.2)[:, None]
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    focal = (entropy * (logits.sigmoid() - targets).square()).sum() / taken.sum()
    return 2 * focal + 2 * (2 - iou - union / hull).mean()


def train(samples, steps):
    model = Detector().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        batch = torch.randint(len(samples[0]), (BATCH,))
        loss = loss_of(model, *(each[batch] for each in samples))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model.eval().to(memory_format=torch.contiguous_format)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, tensors):
        self.feeds = ({"images": tensor[None].numpy()} for tensor in tensors)

    def get_next(self):
        return next(self.feeds, None)


def export(model, tensors, float_path, int8_path):
    with tempfile.TemporaryDirectory() as folder:
        traced = Path(folder) / "traced.onnx"
        names = {"input_names": ["images"], "output_names": ["boxes", "scores"]}
        torch.onnx.export(model, (tensors[:1],), traced, dynamo=False, opset_version=17, **names)
        quantization.quant_pre_process(traced, float_path, skip_symbolic_shape=True)
    # Seven-bit weights keep x86 kernels without VNNI from saturating, so every CPU gives the same scores.
    quantization.quantize_static(
        float_path,
        int8_path,
        Calibration(tensors),
        op_types_to_quantize=["Conv", "Relu"],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    metadata = {
        "schema_version": 2,
        "decoder_version": "yolov8",
        "nms": "class_aware",
        "input": {"shape": [1, 3, RECIPE.height, RECIPE.width], "cameraadaptor": "rgb"},
        "validation": {"preprocessing": "letterbox", "normalization": "unsigned", "iou": 0.5, "score": 0.01},
        "outputs": [
            {"name": "boxes", "type": "boxes", "shape": [1, 4, CENTRES.shape[1]], "normalized": False},
            {"name": "scores", "type": "scores", "shape": [1, len(CLASSES), CENTRES.shape[1]]},
        ],
    }
    for path in (float_path, int8_path):
        graph = onnx.load(path)
        onnx.helper.set_model_props(graph, {"edgefirst": json.dumps(metadata), "labels": json.dumps(CLASSES)})
        onnx.save(graph, path)


def verify(model, tensors, path, *, pixels, score):
    """Compare an export with the network it came from, on the cells that hold an object."""
    session = ort.InferenceSession(path)
    runs = [session.run(None, {"images": tensor[None].numpy()}) for tensor in tensors]
    with torch.no_grad():
        expected = [each.numpy() for each in model(tensors)]
    confident = expected[1].max(axis=1) > 0.25
    box_error, score_error = (
        np.abs(np.concatenate(found) - wanted).max(axis=1)[confident].mean()
        for found, wanted in zip(zip(*runs, strict=True), expected, strict=True)
    )
    print(f"{path.name}: off by {box_error:.2g} pixels and {score_error:.2g} in score")
    if not (box_error < pixels and score_error < score):
        raise SystemExit(f"{path} does not match the trained network.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--drives", type=int, default=280, help="streets to train on, of ten frames each")
    parser.add_argument("--out", type=Path, default=Path(demo.__file__).parent / "models")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    samples = generate(options.drives)
    model = train(samples, options.steps)
    options.out.mkdir(parents=True, exist_ok=True)
    float_path, int8_path = options.out / "street_float.onnx", options.out / "street_int8.onnx"
    export(model, as_input(samples[0][::20]).contiguous(), float_path, int8_path)
    unseen_by_calibration = as_input(samples[0][5::40]).contiguous()
    verify(model, unseen_by_calibration, float_path, pixels=1e-3, score=1e-4)
    verify(model, unseen_by_calibration, int8_path, pixels=2, score=0.05)


if __name__ == "__main__":
    main()
