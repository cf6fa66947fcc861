"""The fields of label files that no reader uses. Each is known to be harmless, or gets a finding."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Set
from typing import Any

from edgefirst_assets.captures.files.settings import matches
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.text.wording import some_of, words_of

# Words that describe where a frame or label came from, or what it looks like.
_DESCRIPTIVE = re.compile(
    "(note|comment|remark|description|caption|text|title|info|meta|metadata|extra|version|date|datetime|time"
    "|timestamp|created|updated|modified|captured|year|url|uri|link|path|licen[cs]e|source|origin|author|owner"
    "|user|creator|annotator|labell?er|contributor|id|uuid|uid|key|hash|md5|checksum|camera|sensor|device|lens"
    "|exposure|gain|iso|gps|lat|lon|latitude|longitude|altitude|location|site|city|scene|weather|light|lighting"
    "|timeofday|season|temperature|speed|distance|colou?r|occluded|occlusion|truncated|truncation|pose|view"
    "|blur|blurry|size|area|depth|channel|format|unnamed|index|row)s?"
)
# Any of these words overrides a descriptive one: `label_id` and `split_info` are not harmless.
_LABEL_WORDS = re.compile(
    "(label|class|category|box|bbox|polygon|mask|segment|point|keypoint|rotation|angle|ignore|exclude|crowd|skip"
    "|split|subset|fold|train|val|valid|test|score|confidence|crop|roi|offset|scale|flip|deleted|rejected)(e?s)?"
)
_EMPTY_VALUES: tuple[object, ...] = (
    None,
    False,
    "",
    "0",
    "0.0",
    "false",
    "False",
    "no",
    "none",
    "None",
    [],
    {},
)


class UnreadFields:
    """Collects unread fields across a session's files, so that each field gives one finding."""

    def __init__(self) -> None:
        self._files: dict[tuple[Code, str], dict[str, None]] = defaultdict(dict)

    def check(self, file: str, entry: Mapping[str, Any], known: Set[str]) -> None:
        """Record the entry's unread fields. `known` names those that the reader uses or can safely ignore."""
        if not entry.keys() <= known:
            for name in entry.keys() - known:
                if not _is_descriptive(name) and entry[name] not in _EMPTY_VALUES:
                    self.add(file, name)

    def add(self, file: str, name: str) -> None:
        self._files[Code.UNREAD_FIELD, name][file] = None

    def add_shape(self, file: str, name: str) -> None:
        """Record a shape type that is not read because it has no area, such as a line."""
        self._files[Code.UNREAD_SHAPE, name][file] = None

    def names(self) -> list[str]:
        return sorted(name for _, name in self._files)

    def report(self, findings: Findings, ignored: tuple[str, ...]) -> None:
        for (code, name), files in self._files.items():
            if not matches(name, ignored):
                subject = f"Shapes of the kind `{name}` are" if code is Code.UNREAD_SHAPE else f"`{name}` is"
                hint = ". Labels with scores may be predictions" if name in ("score", "confidence") else ""
                first, *others = files
                also = f", here or in {some_of(others)}" if others else ""
                findings.add(code, first, f"{subject} not used{also}{hint}")


@functools.lru_cache(maxsize=1024)
def _is_descriptive(name: str) -> bool:
    words = words_of(name)
    return any(map(_DESCRIPTIVE.fullmatch, words)) and not any(map(_LABEL_WORDS.fullmatch, words))
