"""A picture of each session that has drifted."""

from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.drawing.panels import Panel
from edgefirst_assets.report.drawing.pictures import as_picture
from edgefirst_assets.report.sections.galleries import Figure, Spot, View, place_of
from edgefirst_assets.schema import FRAME_KEY
from edgefirst_assets.storage.tables import read_table

_SHOWN = 3


def choose_drifted(contents: ReportContents) -> list[Spot]:
    """The first frames of the last sessions by name. A later frame of a video would take long to reach."""
    drifted = [
        (session.name, session.annotations)
        for session in contents.sessions
        if session.annotations and contents.insight.profiles.get(session.name, {}).get("drifted")
    ]
    return [Spot(name, *read_table(path, FRAME_KEY).row(0)) for name, path in drifted[-_SHOWN:]]


def drifted_figure(spot: Spot, view: View) -> Figure:
    return Figure(spot.session, "begins like this.", place_of(spot), [Panel(as_picture(view[0]))])
