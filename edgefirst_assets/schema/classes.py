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


def is_placeholder(name: str) -> bool:
    """What a label map has for an id that no class uses."""
    return bool(_PLACEHOLDER.fullmatch(name))


def numbered_names(text: str) -> dict[int, str]:
    """The names by the number that starts each line, as in `0: cat`. Empty if the lines are plain names."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    found = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    names = {int(match[1]): match[3] for match in found}
    if not names or len(names) < len(lines) or list(names) != sorted(names):
        return {}
    # `20 mph` and `1 euro` are names, and so is the only line.
    is_marked = all(match[2].strip(" ") for match in found)
    is_counted = min(names) <= 1 and len(set(names.values())) == len(names) > 1
    return names if is_marked or is_counted else {}


def parse_names(text: str) -> list[str]:
    """One class per line that is not blank. The position is the class id, unless the lines are numbered."""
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
