"""Numbers and users' text, as every format shows them."""

import base64
import re

from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.storage.store import FORMAT_VERSION

UNDEFINED = "\N{EN DASH}"
FORMAT_COMMENT = f"<!-- edgefirst-assets format {FORMAT_VERSION} -->"

_SENTENCE_LENGTH = 1000
_NAME_LENGTH = 80

# Controls, what XML forbids, and the marks that would reverse the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, length: int = _SENTENCE_LENGTH) -> str:
    """Return one line of at most `length` characters, with unprintable ones escaped as in Python."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\n", " "))
    # Names tend to differ at their ends, and messages end with the remedy.
    kept = (length - 1) // 2
    return line if len(line) <= length else f"{line[:kept]}…{line[-kept:]}"


def short_name(name: str, length: int = _NAME_LENGTH) -> str:
    return printable(name, length)


def frame_name(name: str, frame: int | None) -> str:
    return name if frame is None else f"{name} #{frame}"


def metric_value(value: float | None, metric: str = "") -> str:
    if value is None:
        return UNDEFINED
    if metric and all_metrics()[metric].is_score:
        return repr(value)  # rounded either way, a threshold could keep other detections
    return f"{value:,.0f}" if _is_count(metric) else f"{value:.3f}"


def metric_change(change: float | None, metric: str = "") -> str:
    """Format a change with its sign, and with a fourth decimal where three would hide it."""
    if change is None:
        return UNDEFINED
    decimals = 0 if _is_count(metric) else 4 if abs(change) < 0.001 else 3
    return f"{change:+,.{decimals}f}".replace("-", "\N{MINUS SIGN}") if round(change, decimals) else "0"


def _is_count(metric: str) -> bool:
    return bool(metric) and all_metrics()[metric].is_count


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
