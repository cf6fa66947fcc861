"""The splits that a session declares in separate files: data.yaml, Darknet's .data, and image lists."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename, dirname, join, normpath

from edgefirst_assets.captures.filenames import (
    TRAIN,
    TRAIN_AND_VAL,
    is_split_name,
    split_in,
    to_nfc,
    without_suffix,
)
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.captures.formats.names_files import dataset_yamls
from edgefirst_assets.text.wording import counted, some_of

Splits = dict[str, set[int]]  # the positions of each split's frames

_IMAGE_SETS = re.compile(r"(?:^|/)ImageSets/(?:([^/]+)/)?[^/]+$", re.IGNORECASE)


def listed_splits(session: SessionView, format_name: str) -> Splits:
    named = _named_lists(session, format_name)
    splits = _declared_splits(session)
    if not any(splits.values()):
        for file, split in named.items():
            splits[split] |= _listed_in(session, file, split)
    if both := splits.pop(TRAIN_AND_VAL, None):
        splits[TRAIN] |= both - splits["val"]
    return {split: frames for split, frames in splits.items() if frames}


def _declared_splits(session: SessionView) -> Splits:
    declared = list(_declarations(session))
    folders = {
        "/".join(parts[:depth])
        for frame in session.frames.all
        for parts in [to_nfc(frame.file).split("/")]
        for depth in range(len(parts))
    }
    places = folders | set(session.files.with_suffix([".txt"]))
    splits: Splits = defaultdict(set)
    for file, split, path in declared:
        others = {tail for _, _, other in declared if other != path for tail in _tails(other)}
        # Paths often come from the machine that wrote the file, so their trailing parts are tried too.
        tails = [tail for tail in _tails(path) if tail not in others]
        tried = [normpath(join(base, each)) for each in (path, *tails) for base in (dirname(file), "")]
        place = next((each for each in tried if each in places or each == "."), None)
        if place in folders or place == ".":
            prefix = "" if place == "." else f"{place}/"
            splits[split] |= {
                at for at, frame in enumerate(session.frames.all) if to_nfc(frame.file).startswith(prefix)
            }
        elif place is not None:
            splits[split] |= _listed_in(session, place, split)
    lacking = [(file, path) for file, split, path in declared if split == "val" and not splits[split]]
    if lacking and splits[TRAIN] and not splits["test"]:
        cause = (
            f"The validation split, {lacking[0][1]}, is not in the session, which has only training frames"
        )
        remedy = 'Add it, or say what these frames are with `group` in session.toml: "val" or "train".'
        if session.settings.group is None:
            session.findings.add(Code.DOUBTFUL, lacking[0][0], cause, remedy=remedy)
    return splits


def _declarations(session: SessionView) -> Iterator[tuple[str, str, str]]:
    """Yield each declaring file, a split, and the path of that split's folder or image list."""
    documents = dataset_yamls(session)
    for file in session.files.with_suffix([".data"]):
        documents[file] = dict(re.findall(r"^\s*(\w+)\s*=\s*(.*\S)", session.head(file), re.MULTILINE))
        session.used.update([file] if documents[file] else [])
    for file, document in documents.items():
        root = document.get("path")
        for key, value in document.items():
            for path in (value if isinstance(value, list) else [value]) if is_split_name(key) else ():
                if isinstance(path, str) and path and (split := split_in(key)):
                    whole = join(
                        *(each.replace("\\", "/") for each in (root if isinstance(root, str) else "", path))
                    )
                    yield file, split, to_nfc(normpath(whole))


def _tails(path: str) -> list[str]:
    """Return the trailing parts of a path that keep the split's name: `valid/images`, but not `images`."""
    parts = [part for part in path.split("/") if part not in ("", "..")]
    last = max((at for at, part in enumerate(parts) if split_in(part)), default=len(parts) - 1)
    return ["/".join(parts[start:]) for start in range(last + 1)]


def _named_lists(session: SessionView, format_name: str) -> dict[str, str]:
    """Map each list that is named after a split to that split. In VOC's ImageSets, only one task counts."""
    lists, tasks = {}, {}
    for file in session.files.with_suffix([".txt"]):
        stem, in_sets = without_suffix(basename(file)), _IMAGE_SETS.search(file)
        split = split_in(stem) if is_split_name(stem) or not in_sets else None
        if split and file not in session.used and not session.frames.has(stem):
            lists[file], tasks[file] = split, (in_sets[1] or "").lower() if in_sets else ""
    preferred = ("segmentation", "main") if format_name == "masks" else ("main", "segmentation")
    task = next((each for each in preferred if each in tasks.values()), "")
    # A list's second column may hold labels, so it is not marked as used if no labels were found.
    session.used.update(file for file in lists if format_name != "images")
    return {file: split for file, split in lists.items() if tasks[file] in ("", task)}


def _listed_in(session: SessionView, file: str, split: str) -> set[int]:
    found, missing = set[int](), []
    has_more = False
    for line in session.files.text(file).splitlines():
        if (line := line.strip().strip('"')) and not line.startswith("#"):
            entry = line if session.frames.has(line) else re.split(r"[\s,;]", line)[0]
            has_more |= entry != line and session.frames.has(entry)
            frames = session.frames.find(entry, None, file).frames
            found.update(frames)
            missing += [] if frames else [entry]
    if not has_more:  # anything after the image names may be labels, so such a file stays unread
        session.used.add(file)
    if missing and found and not split.startswith(TRAIN):
        cause = f"It lists {counted(len(missing), 'image')} that the session lacks: {some_of(missing)}"
        session.findings.add(Code.DOUBTFUL, file, cause, remedy="Add them, or take them off the list.")
    return found
