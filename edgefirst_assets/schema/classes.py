"""Class names, and the rule by which two of them mean the same class."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.text.decoding import decode_text

BACKGROUND = "background"

_SPACING = re.compile(r"[\s_]+")
_PLACEHOLDER = re.compile(r"(\?+|N/A)( \(\d+\))?")
_NUMBERED = re.compile(r"([0-9]{1,5})(\s*[:,;=]\s*|\s+)[\"']?([^\d\s].*?)[\"']?,?")


@dataclass(frozen=True)
class SessionClasses:
    """The class names behind a session's labels and class maps, with aliases applied."""

    names: Sequence[str] = ()
    semantic_labels: Sequence[str] = ()  # by pixel value
    ignore_index: int | None = None  # the pixel value that the source uses for void
    bare_numbers: bool = False  # labels and pixels are numbers that index a model's classes


def class_key(name: str) -> str:
    """Return the key that classes are matched by.

    The key ignores case, spaces and underscores, so `__Background__` matches `background`.
    """
    return _SPACING.sub("", unicodedata.normalize("NFC", name).casefold())


def apply_aliases(name: str, aliases: Mapping[str, str]) -> str:
    """Return the target of the alias `name`, or `name` itself. Aliases do not chain, so apply them once."""
    key = class_key(name)
    return next((target for alias, target in aliases.items() if class_key(alias) == key), name)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Keep repeated names apart: ImageNet's second `crane` becomes `crane (2)`."""
    seen: set[str] = set()
    distinct = []
    for name in names:
        candidate, repeat = name, 1
        while class_key(candidate) in seen:
            repeat += 1
            candidate = f"{name} ({repeat})"
        seen.add(class_key(candidate))
        distinct.append(candidate)
    return distinct


def is_placeholder(name: str) -> bool:
    """Return whether `name` is a label map's placeholder for an unused id, such as `???` or `N/A`."""
    return bool(_PLACEHOLDER.fullmatch(name))


def numbered_names(text: str) -> dict[int, str]:
    """Parse lines such as `0: cat` into names by number. Return {} if the lines are plain names."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    found = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    names = {int(match[1]): match[3] for match in found}
    if not names or len(names) < len(lines) or list(names) != sorted(names):
        return {}
    # `20 mph` and `1 euro` are plain names, and so is a lone line without a separator such as `:`.
    is_marked = all(match[2].strip(" ") for match in found)
    is_counted = min(names) <= 1 and len(set(names.values())) == len(names) > 1
    return names if is_marked or is_counted else {}


def parse_names(text: str) -> list[str]:
    """Parse one class per non-blank line. A line's position is its class id, unless lines are numbered."""
    if numbered := numbered_names(text):
        return distinct_names(numbered.get(index, "???") for index in range(min(numbered), max(numbered) + 1))
    return distinct_names(line.strip() for line in text.splitlines() if line.strip())


def read_names(path: Path, *, setting: str) -> list[str]:
    """Read the names file that the config key `setting` points to."""
    try:
        names = parse_names(decode_text(path.read_bytes()))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Point `{setting}` at a file of class names.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8, one class per line.") from error
    if not names:
        raise ConfigError(f"{path} is empty. List one class per line, or remove `{setting}`.")
    return names
