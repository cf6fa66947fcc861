"""The report: one HTML file that needs no network and runs no script."""

from edgefirst_assets.report.contents import ReportContents
from edgefirst_assets.report.headline import headline_of
from edgefirst_assets.report.templating import render


def render_html(contents: ReportContents) -> str:
    return render("report.html", headline=headline_of(contents))
