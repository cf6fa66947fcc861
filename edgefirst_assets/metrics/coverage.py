"""Coverage: the data that the gate should have seen, compared with the data that it saw."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from edgefirst_assets.text.wording import counted

Subject = Literal["sessions", "groups", "classes", "frames", "results"]

# Omissions that a rule or a setting explains. Each value is the counted noun and the words that follow it.
_LEFT_OUT = {
    "unlabelled_sessions": ("unlabelled session", ""),
    "training_frames": ("training frame", ""),
    "copies_of_training_frames": ("frame", " also in the training data"),
    "frames_used_to_calibrate": ("frame", " used to calibrate"),
    "objects_outside_window": ("object", " outside the `window`"),
    "objects_in_ignore_zones": ("object", " in `ignore_zones`"),
    "frames_of_other_groups": ("frame", " outside `groups`"),
    "excluded_frames": ("excluded frame", ""),
    "unlabelled_frames": ("image", " without labels"),
    "skipped_frames": ("skipped frame", " of recordings"),
    "frames_of_other_tasks": ("frame", " labelled for another task"),
    "unlisted_classes": ("class name", " outside `classes`"),
    "sessions_without_attribute": ("session", " without a key of a rule's `where`"),
    "unjudged_values": ("value", " under `min_objects`"),
}
_ASSUMED = {
    "background_images": ("image", " without labels taken as background"),
    "frames_without_results": ("frame", " with objects and no imported result taken as missed"),
    "footage_frames": ("frame", " judged by the rules that need no labels"),
    "copied_units": ("repeated unit", " not counted as further evidence"),
    "corrected_frames": ("scored frame", " with corrections"),
    "model_labels": ("scored label", " model-labelled and unchanged"),
    "calibration_frames": ("scored frame", " exported for calibration"),
    "threshold_frames": ("scored frame", " used to propose the thresholds"),
}


@dataclass(frozen=True)
class Gap:
    """Data that is missing without an explanation. Any gap prevents a ship verdict."""

    subject: Subject
    reason: str  # whole sentences; the last says how to fix the gap or accept it


@dataclass(frozen=True)
class Coverage:
    gaps: tuple[Gap, ...] = ()
    explained: Mapping[str, int] = field(default_factory=dict)  # counts, keyed as _LEFT_OUT and _ASSUMED
    warnings: tuple[str, ...] = ()
    sessions: int = 0  # the number of scored sessions
    frames: int = 0

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            tuple(dict.fromkeys(self.gaps + other.gaps)),
            Counter(self.explained) + Counter(other.explained),
            tuple(dict.fromkeys(self.warnings + other.warnings)),
            self.sessions + other.sessions,
            self.frames + other.frames,
        )

    def reworded(self, reword: Callable[[str], str]) -> "Coverage":
        gaps = tuple(Gap(each.subject, reword(each.reason)) for each in self.gaps)
        return replace(self, gaps=gaps, warnings=tuple(map(reword, self.warnings)))

    @property
    def line(self) -> str:
        """The one-line summary that is shown beside the verdict."""
        left_out, assumed = (
            ", ".join(
                counted(self.explained[key], noun) + words
                for key, (noun, words) in kinds.items()
                if self.explained.get(key)
            )
            for kinds in (_LEFT_OUT, _ASSUMED)
        )
        parts = [f"Evidence: {counted(self.frames, 'frame')} in {counted(self.sessions, 'session')}."]
        parts += [f"Left out: {left_out}."] if left_out else []
        parts += [f"{assumed}."] if assumed else []
        return " ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {
            "line": self.line,
            "sessions": self.sessions,
            "frames": self.frames,
            "explained": {key: self.explained.get(key, 0) for key in (*_LEFT_OUT, *_ASSUMED)},
            "unexplained": [asdict(gap) for gap in self.gaps],
        }


def gap(subject: Subject, reason: str) -> Coverage:
    return Coverage(gaps=(Gap(subject, reason),))


def warning(sentence: str) -> Coverage:
    return Coverage(warnings=(sentence,))
