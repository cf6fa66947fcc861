"""Assign each frame a group, from the splits that the session declares."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from posixpath import basename
from typing import NamedTuple

import polars as pl

from edgefirst_assets.captures.annotations.split_lists import listed_splits
from edgefirst_assets.captures.filenames import TRAIN, TRAIN_AND_VAL, is_archive, split_in, without_suffix
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.config import is_training
from edgefirst_assets.text.wording import counted, some_of

_Claims = Mapping[int, Collection[str]]  # the groups that one kind of source gives each frame


class Groups(NamedTuple):
    of_frame: dict[int, str]  # by position
    unlisted: set[int]  # frames without a group, in a session that has a held-out list
    validates_on_training: bool


def frame_groups(
    session: SessionView, format_name: str, rows: pl.DataFrame, main: Collection[int], others: Collection[int]
) -> Groups:
    """Return the group of each frame. `rows` holds the labels, with their frames' `position`.

    `others` are the unlabelled frames of a labelled session. They have no say in which splits there are.
    """
    wanted = [*main, *others]
    lists, listed = listed_splits(session, format_name), defaultdict(list)
    if is_one_split := bool(lists.get(TRAIN)) and lists[TRAIN] == lists.get("val"):
        cause = "The training and validation splits hold the same frames, and they are scored"
        remedy = "Hold some frames out. A model that was trained on these scores too well."
        session.findings.add(
            Code.IDENTICAL_IMAGES, session.frames.all[min(lists.pop(TRAIN))].file, cause, remedy=remedy
        )
    for split, positions in lists.items():
        for position in positions:
            listed[position].append(split)
    named = _by_names(session, format_name, rows, wanted)
    everywhere = {position: [session.settings.group] for position in wanted if session.settings.group}
    found: dict[int, str] = {}
    # If nothing is held out, `train` is ignored: CVAT and Roboflow give that name to a whole export.
    labelled = set(rows["position"].drop_nulls().unique()) or set(main)
    splits = {at: {*listed.get(at, ()), *named.get(at, ())} for at in main}
    has_held_out = any(each != {TRAIN} and (each or at in labelled) for at, each in splits.items())
    sources = (listed, everywhere, named) if has_held_out else (everywhere,)
    by_session = {position: [TRAIN] for position in wanted if session.files.source.is_named_train}
    for claims in (_claims_in(rows, "group"), *sources, by_session):
        found |= _resolve_groups(
            session, {at: claims[at] for at in wanted if at in claims and at not in found}
        )
    unlisted = {position for position in main if position not in found} if lists.keys() - {TRAIN} else set()
    if unlisted:
        files = [session.frames.all[position].file for position in sorted(unlisted)]
        cause = f"{counted(len(files), 'image')} in no split's list, left out: {some_of(files)}"
        session.findings.add(Code.UNLISTED_IMAGE, files[0], cause)
    return Groups(found, unlisted, is_one_split and not session.settings.group)


def _claims_in(rows: pl.DataFrame, column: str) -> dict[int, list[str]]:
    pairs = rows.select("position", column).drop_nulls().unique()
    return dict(pairs.group_by("position").agg(pl.col(column).sort()).iter_rows())


def _by_names(session: SessionView, format_name: str, rows: pl.DataFrame, wanted: Collection[int]) -> _Claims:
    """Infer splits from the labels' subset, else the image's folders, else the label file's path."""
    subsets, sources = _claims_in(rows, "subset"), _claims_in(rows, "source")
    known: dict[str, str | None] = {}

    def innermost(names: list[str]) -> str | None:
        for name in reversed(names):
            if name not in known:
                known[name] = split_in(without_suffix(name) if is_archive(name) else name)
            if split := known[name]:
                return TRAIN if split == TRAIN_AND_VAL else split
        return None

    def of_label_file(source: str) -> str | None:
        stem = without_suffix(basename(source))
        return innermost([*source.split("/")[:-1], *([] if session.frames.has(stem) else [stem])])

    claims = {}
    for position in wanted:
        frame = session.frames.all[position]
        folders = (
            frame.file.split("/")[:-1]
            if not frame.recorded
            else frame.file.split(frame.recorded[0])[0].split("/")
        )
        if format_name == "folders":  # use the outermost split, since a class may be called `train`
            found = [next(filter(None, (innermost([folder]) for folder in folders[:-1])), None)]
        elif own := innermost(subsets.get(position, [])) or innermost(folders):
            found = [own]
        else:
            found = [of_label_file(source) for source in sources.get(position, ())]
        if splits := [split for split in found if split]:
            claims[position] = splits
    return claims


def _resolve_groups(session: SessionView, claims: _Claims) -> dict[int, str]:
    """Choose one group for each frame. A training group wins, and otherwise the first by name."""
    groups = {at: next(filter(is_training, each), min(each)) for at, each in claims.items()}
    if conflicting := [at for at, each in claims.items() if len(set(each)) > 1]:
        both = " and ".join(sorted(set(claims[conflicting[0]])))
        cause = f"It is in the groups {both}, and counts as {groups[conflicting[0]]}"
        more = f". The same applies to {len(conflicting) - 1:,} more" if conflicting[1:] else ""
        session.findings.add(Code.IDENTICAL_IMAGES, session.frames.all[conflicting[0]].file, cause + more)
    return groups
