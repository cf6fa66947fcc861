"""The names that people give to the splits of a dataset."""

import re

from edgefirst_assets.text import words_of

TRAIN = "train"
TRAIN_AND_VAL = "trainval"

_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?(?:list|set)?")
_FILLERS = re.compile(
    r"(obj|data|dataset|image|img|set|label|annotation|instance|list|split|file|coco|id|v"
    r"|aug|augmented|augmentation|extra|full|all|part|fold|batch|subset)s?"
)


def is_split_name(name: str) -> bool:
    """Such as `Validation` or `train2017`."""
    words = words_of(name)
    return len(words) == 1 and bool(_SPLIT.fullmatch(words[0]))


def split_in(name: str) -> str | None:
    """`train`, `trainval`, `val` or `test`, from a name like `instances_val2017` but not `train_yard`."""
    words = [word for word in words_of(name) if not _FILLERS.fullmatch(word)]
    found = [match[1] for word in words if (match := _SPLIT.fullmatch(word))]
    if found == [TRAIN, "val"]:
        return TRAIN_AND_VAL
    return found[0] if len(found) == 1 and _SPLIT.fullmatch(words[-1]) else None
