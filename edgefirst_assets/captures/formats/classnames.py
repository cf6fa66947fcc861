"""Resolve each label to a class name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from edgefirst_assets.captures.filenames import to_nfc
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import Labels, with_fault
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.text.wording import nearest


@dataclass(frozen=True)
class Classes:
    names: list[str]
    semantic_labels: list[str]
    category_ids: dict[str, str]
    bare_numbers: bool


def name_classes(
    rows: pl.DataFrame, labels: Labels, aliases: Mapping[str, str]
) -> tuple[pl.DataFrame, Classes]:
    """Give each row the canonical name of its class, with aliases applied."""
    label, index = pl.col("label"), pl.col("label_index")
    rows = rows.with_columns(
        label.replace({name: _tidy(name) for name in rows["label"].drop_nulls().unique()}).replace("", None)
    )
    rows = with_fault(rows, index < 0, Code.UNKNOWN_CLASS, pl.format("The class id {} is negative", index))
    rows = rows.with_columns(pl.when(index >= 0).then(index))
    needs_class = pl.col("kind").is_in([Kind.OBJECT, Kind.CLASS]) & ~pl.col("ignore") & ~pl.col("exclude")
    rows = with_fault(
        rows, needs_class & label.is_null() & index.is_null(), Code.BAD_LABEL, "It has no class"
    )
    declared = [*labels.names.values(), *labels.more_classes]
    if not declared and not labels.semantic_labels and rows["label"].is_null().all():
        bare = rows["label_index"].is_not_null().any() or (rows["kind"] == Kind.SEMANTIC).any()
        return rows.with_columns(label=index.cast(pl.String)), Classes([], [], {}, bare)

    rows = rows.with_columns(
        label.fill_null(index.replace_strict(dict(labels.names), default=None, return_dtype=pl.String))
    )
    beyond = pl.format("The class id {} is not among the {} declared", index, pl.lit(len(labels.names)))
    rows = with_fault(rows, needs_class & label.is_null() & index.is_not_null(), Code.UNKNOWN_CLASS, beyond)
    used = sorted(rows["label"].drop_nulls().unique())
    spelling = _spellings([*declared, *used, *labels.semantic_labels], aliases)
    classes = dict.fromkeys(spelling[name] for name in declared)
    unknown = {name: _unknown(name, classes) for name in used if spelling[name] not in classes and classes}
    if labels.only_declared and unknown:
        cause = label.replace_strict(unknown, default=None)
        rows = with_fault(rows, label.is_in(list(unknown)), Code.UNKNOWN_CLASS, cause)
    else:
        classes |= dict.fromkeys(spelling[name] for name in used)
    ids = labels.names or dict(rows.select(index, label).drop_nulls().unique().sort(index, label).iter_rows())
    if rows["checked_classes"].count():
        rows = rows.with_columns(pl.col("checked_classes").list.eval(pl.element().replace(spelling)))
    return rows.with_columns(label.replace(spelling)), Classes(
        names=list(classes),
        semantic_labels=[spelling[name] for name in labels.semantic_labels],
        category_ids={str(number): spelling[name] for number, name in ids.items()},
        bare_numbers=False,
    )


def _spellings(names: Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Map each name to the first spelling of its class, with aliases applied."""
    first: dict[str, str] = {}
    aliased = {name: apply_aliases(_tidy(name), aliases) for name in names}
    return {name: first.setdefault(class_key(target), target) for name, target in aliased.items()}


def _tidy(name: str) -> str:
    """Normalise Unicode and whitespace, which editors and exporters change invisibly."""
    return " ".join(to_nfc(name).replace("\0", " ").split())


def _unknown(name: str, classes: Iterable[str]) -> str:
    guess = nearest(name, classes)
    return f"`{name}` is not among the declared classes" + (f". The nearest is `{guess}`" if guess else "")
