"""Export models with their makers' own code, and save that library's results on a photo.

This runs in the makers' environment: `makers.py FOLDER PHOTO NAME...`.
"""

import json
import os
import shutil
import sys

import cv2
import numpy as np
import torch
from PIL import Image


def save(name, labels, scores, classes, boxes=None):
    best = torch.as_tensor(scores).argsort(descending=True)[:5]
    found = {"scores": scores[best].tolist(), "classes": classes[best].tolist()}
    found |= {} if boxes is None else {"xyxy": boxes[best].tolist()}
    with open(f"{name}.json", "w") as file:  # noqa: PTH123
        json.dump(found | {"labels": labels}, file)


def resnet(photo):
    import timm
    from huggingface_hub import hf_hub_download

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    scores = model(transform(photo)[None]).softmax(1)[0]
    # With this PyTorch, timm's own `onnx_export` writes a file whose results are not the model's.
    torch.onnx.export(model, (transform(photo)[None],), "resnet.onnx", dynamo=False)
    os.mkdir("with_config")  # noqa: PTH102
    shutil.copy("resnet.onnx", "with_config/model.onnx")
    shutil.copy(hf_hub_download("timm/resnet18.a1_in1k", "config.json"), "with_config")
    save("resnet", [str(at) for at in range(1000)], scores, torch.arange(1000))


def transformers_detector(name, model, processor, photo):
    processed = processor(images=photo, return_tensors="pt")
    inputs = {key: processed[key] for key in ("pixel_values", "pixel_mask") if key in processed}
    (found,) = processor.post_process_object_detection(model(**inputs), 0, [photo.size[::-1]])

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            outputs = self.model(*tensors)
            return outputs.logits, outputs.pred_boxes

    names = {"input_names": list(inputs), "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(Outputs().eval(), tuple(inputs.values()), f"{name}.onnx", dynamo=False, **names)
    labels = [model.config.id2label[at] for at in range(model.config.num_labels)]
    save(name, labels, found["scores"], found["labels"], found["boxes"])


def detr(photo):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    name = "facebook/detr-resnet-50"
    model = AutoModelForObjectDetection.from_pretrained(name).eval()
    transformers_detector("detr", model, AutoImageProcessor.from_pretrained(name), photo)


def ultralytics_detector(name, architecture, photo, **options):
    """Export a network with seeded weights. Fitting its batch norms to the photo spreads its scores."""
    from ultralytics import RTDETR, YOLO

    model = (RTDETR if "rtdetr" in architecture else YOLO)(f"{architecture}.yaml")
    bgr = cv2.resize(np.asarray(photo)[..., ::-1], (160, 160))
    for each in model.model.modules():
        if isinstance(each, torch.nn.BatchNorm2d):
            each.momentum = 1
            each.train()
        else:
            each.training = False
    model.model(torch.from_numpy(bgr[..., ::-1].transpose(2, 0, 1) / 255).float()[None])
    for key, bias in model.model.named_parameters():
        if key.endswith(".2.bias") and "cv3" in key:
            bias.normal_(-3, 0.5)
    os.replace(model.export(format="onnx", imgsz=160, simplify=False, opset=17, **options), f"{name}.onnx")  # noqa: PTH105
    cv2.imwrite(f"{name}.png", bgr)
    boxes = model.predict(bgr, imgsz=160, conf=0.001)[0].boxes
    save(name, None, boxes.conf, boxes.cls.int(), boxes.xyxy)


EXPORTS = {
    "resnet": resnet,
    "detr": detr,
    "yolo11": lambda photo: ultralytics_detector("yolo11", "yolo11n", photo),
    "yolo11_nms": lambda photo: ultralytics_detector("yolo11_nms", "yolo11n", photo, nms=True, conf=0.001),
    "yolov10": lambda photo: ultralytics_detector("yolov10", "yolov10n", photo),
    "yolo26_seg": lambda photo: ultralytics_detector("yolo26_seg", "yolo26n-seg", photo),
    "rtdetr": lambda photo: ultralytics_detector("rtdetr", "rtdetr-l", photo),
}

if __name__ == "__main__":
    folder, path, *wanted = sys.argv[1:]
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": folder}
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.chdir(folder)
    torch.set_grad_enabled(False)
    for export in wanted:
        torch.manual_seed(0)
        EXPORTS[export](Image.open(path).convert("RGB"))
