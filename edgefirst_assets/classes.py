"""Class names, and the rule by which two of them mean the same class."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.text import decode_text

BACKGROUND = "background"

_SPACING = re.compile(r"[\s_]+")


@dataclass(frozen=True)
class SessionClasses:
    """What a session's labels and class maps mean. Aliases are applied."""

    names: Sequence[str] = ()
    semantic_labels: Sequence[str] = ()  # by pixel value
    ignore_index: int | None = None  # the source's void pixel
    bare_numbers: bool = False  # labels and pixels are numbers that index a model's classes


def class_key(name: str) -> str:
    """What classes are joined by: the name without case or spacing, so `__Background__` is `background`."""
    return _SPACING.sub("", unicodedata.normalize("NFC", name).casefold())


def apply_aliases(name: str, aliases: Mapping[str, str]) -> str:
    """The name that `name` stands for. Aliases do not chain, so apply them once."""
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


def parse_names(text: str) -> list[str]:
    """One class per line that is not blank; the position is the class id."""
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
