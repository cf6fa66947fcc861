"""What each metric means, for a reader who has not met it."""

from edgefirst_assets.metrics.settings import SIZES

# What a first look at a model needs.
KEY_METRICS = (
    *("box.ap", "box.ap50", "box.precision", "box.recall", "box.f1", "box.false_alarms_per_frame"),
    *("mask.ap", "mask.ap50", "semantic.miou", "semantic.pixel_accuracy", "class.top1", "class.top5"),
)

_MEANINGS = {
    "ap": "Average precision over all thresholds (COCO mAP)",
    "ap50": "Average precision, loose overlap (IoU 0.5)",
    "ap75": "Average precision, tight overlap (IoU 0.75)",
    **{f"ap_{size}": f"Average precision on {size} objects" for size in SIZES},
    **{f"ar{most}": f"Average recall, top {most} per class and frame" for most in (1, 10, 100)},
    **{f"ar_{size}": f"Average recall on {size} objects" for size in SIZES},
    "precision": "Share of detections that are right",
    "recall": "Share of objects found",
    "f1": "Balance of precision and recall",
    "false_alarms_per_frame": "Wrong detections per frame; lower is better",
    "best_f1": "F1 at the best score threshold",
    "best_f1_threshold": "The score threshold with the best F1",
    "miou": "Overlap with the labels, averaged over classes",
    "pixel_accuracy": "Share of pixels given the right class",
    "top1": "Share of frames whose first guess is right",
    "top5": "Share of frames with the right class among five guesses",
}


def meaning(metric: str) -> str:
    family, _, statistic = metric.partition(".")
    return "As edgefirst-validator defines it" if family == "validator" else _MEANINGS[statistic]
