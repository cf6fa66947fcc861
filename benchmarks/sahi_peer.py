"""Run in SAHI's environment: print its COCO results for a YOLOv8 model, under each of its merges.

Usage: python sahi_peer.py MODEL SESSION. It shares no code with the product.
"""

import contextlib
import hashlib
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

SIDE = 640
SETTINGS = {  # the score floor, the merge, its measure of overlap, and its threshold
    "its default merge": (0.05, "GREEDYNMM", "IOS", 0.5),
    "NMS by IoS": (0.05, "NMS", "IOS", 0.5),
    "NMS by IoU": (0.001, "NMS", "IOU", 0.5),
}


class Yolo(DetectionModel):
    """Remembers its detections, since every merge asks for the same tiles."""

    def load_model(self):
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.model, self.known = onnxruntime.InferenceSession(self.model_path, options), {}

    def perform_inference(self, image):
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in self.known:
            self.known[key] = self.detect(image)
        self._original_predictions = self.known[key]

    def detect(self, image):
        ratio = SIDE / max(image.shape[:2])
        resized = cv2.resize(image, None, fx=ratio, fy=ratio)
        top, left = ((SIDE - side) // 2 for side in resized.shape[:2])
        canvas = np.full((SIDE, SIDE, 3), 114, np.uint8)
        canvas[top : top + resized.shape[0], left : left + resized.shape[1]] = resized
        tensor = canvas.transpose(2, 0, 1)[None].astype(np.float32) / 255
        rows = self.model.run(None, {self.model.get_inputs()[0].name: tensor})[0][0].T
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        xywh = np.hstack([rows[:, :2] - rows[:, 2:4] / 2 - (left, top), rows[:, 2:4]]) / ratio
        kept = np.array(cv2.dnn.NMSBoxesBatched(xywh, scores, classes, 0.001, 0.7), int)[:300]
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(0, image.shape[1::-1] * 2)
        return list(zip(xyxy[kept].tolist(), scores[kept].tolist(), classes[kept].tolist(), strict=True))

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
        shift = np.ravel(shift_amount_list).tolist()
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(
                    bbox=box, category_id=index, category_name=str(index), score=score, shift_amount=shift
                )
                for box, score, index in self._original_predictions
                if score > self.confidence_threshold and box[2] > box[0] and box[3] > box[1]
            ]
        ]


def main(model_path, session):
    labels = json.loads((session / "instances.json").read_text())
    category_ids = sorted(each["id"] for each in labels["categories"])
    model, results = Yolo(model_path=model_path, device="cpu"), {}
    for name, (model.confidence_threshold, merge, measure, threshold) in SETTINGS.items():
        results[name] = [
            {
                "image_id": image["id"],
                "category_id": category_ids[each.category.id],
                "bbox": list(map(float, each.bbox.to_xywh())),
                "score": float(each.score.value),
            }
            for image in labels["images"]
            for each in get_sliced_prediction(
                str(session / image["file_name"]),
                model,
                slice_height=SIDE,
                slice_width=SIDE,
                postprocess_type=merge,
                postprocess_match_metric=measure,
                postprocess_match_threshold=threshold,
                force_postprocess_type=True,
                verbose=0,
            ).object_prediction_list
        ]
    return results


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        found = main(sys.argv[1], Path(sys.argv[2]))
    print(json.dumps(found))
