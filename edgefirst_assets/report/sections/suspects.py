"""The likeliest label mistakes, each in words and as marks on its picture."""

from collections.abc import Mapping
from typing import Any

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.insight.suspects.table import BAD_BOX, MISSING, WRONG_CLASS
from edgefirst_assets.report import palette
from edgefirst_assets.report.contents import Insight
from edgefirst_assets.report.drawing.panels import Panel
from edgefirst_assets.report.drawing.pictures import Mark, as_picture, xywh_in_view
from edgefirst_assets.report.formatting import short_name
from edgefirst_assets.report.sections.galleries import Figure, Spot, View, place_of
from edgefirst_assets.storage.tables import read_table

Suspect = Mapping[str, Any]  # a row of the table

_SHOWN = 12


def choose_suspects(insight: Insight) -> list[Suspect]:
    return [*read_table(insight.suspects_path).head(_SHOWN).to_dicts()] if insight.suspects_path else []


def spot_of(suspect: Suspect) -> Spot:
    """Around both the label and the models' box."""
    boxes = [box for box in (suspect["box"], suspect["suggested_box"]) if box]
    starts = [min((box[at] for box in boxes), default=0) for at in (0, 1)]
    sides = [max((box[at] + box[at + 2] for box in boxes), default=0) - starts[at] for at in (0, 1)]
    return Spot(suspect["session"], suspect["name"], suspect["frame"], (*starts, *sides) if boxes else None)


def suspect_words(suspect: Suspect) -> tuple[str, str]:
    """A title, and a sentence."""
    label, suggested = (short_name(suspect[key] or "", 40) for key in ("label", "suggested"))
    title, sentence = {
        MISSING: (f"{suggested}?", "The models see it, and it has no label"),
        WRONG_CLASS: (f"{label}, or {suggested}?", "The models give it another class"),
        BAD_BOX: (label, "The models put its box elsewhere"),
    }.get(suspect["kind"], (label, "No model sees anything here"))
    return title, f"{sentence} (score {suspect['score']:.2f})."


def suspect_marks(suspect: Suspect, view: Transform) -> list[Mark]:
    marks = []
    if suspect["suggested_box"]:
        marks.append(Mark(xywh_in_view(suspect["suggested_box"], view), palette.FALSE_ALARM))
    if suspect["box"] and suspect["kind"] != MISSING:
        marks.append(Mark(xywh_in_view(suspect["box"], view), palette.LAYER_COLOURS[0], dashed=True))
    return marks


def suspect_figure(suspect: Suspect, view: View) -> Figure:
    picture = as_picture(view[0], suspect_marks(suspect, view[1]))
    return Figure(*suspect_words(suspect), place_of(spot_of(suspect)), [Panel(picture)])
