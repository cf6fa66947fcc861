"""The pages. Each is a method that takes the request, and Starlette runs it in a thread."""

import contextlib
import html
import json
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)

from edgefirst_assets.errors import ConfigError, EdgeFirstError, StoreError
from edgefirst_assets.explorer.filters import ATTRIBUTE, View, link, metric_query, slice_query
from edgefirst_assets.explorer.frame_page import frame_page, frame_sought
from edgefirst_assets.explorer.frames import Frames, frames_in
from edgefirst_assets.explorer.listings import (
    ORDER_OF_MEASURE,
    ObjectListing,
    Page,
    findings_of,
    frame_orders,
    in_order,
    session_lines,
    session_objects,
    session_table,
    sessions_by,
)
from edgefirst_assets.explorer.overview import overview
from edgefirst_assets.explorer.tiles import box_text, frame_tiles, object_tiles, suspect_tiles
from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.insight.suspects.table import KINDS
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.report import palette
from edgefirst_assets.report.formats.templating import environment_of
from edgefirst_assets.report.sections.comparison import comparison_tables
from edgefirst_assets.report.sections.timelines import lanes_of, tracks_in
from edgefirst_assets.results.comparing import RunComparison
from edgefirst_assets.results.history import History
from edgefirst_assets.results.opening import history_of
from edgefirst_assets.results.results import Results
from edgefirst_assets.results.spreadsheet import csv_parts
from edgefirst_assets.schema.columns import FRAME_KEY

_OBJECTS_PER_PAGE, _FRAMES_PER_PAGE, _FINDINGS_PER_PAGE, _SESSIONS_PER_PAGE = 30, 20, 200, 200
_SUSPECT_FILTERS = ("kind", "session", "all")
_KEPT_FILES = ("report.html", "metrics.json")
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
_EARLIER = "This is an earlier result, and not the current one."
_BANNER_STYLE = (
    "margin: 0; padding: 1em; background: #ffe08a; color: #222; font-weight: 600; text-align: center"
)


class Pages:
    def __init__(self, config_path: Path) -> None:
        self.watcher, self._frames = Watcher(config_path), Frames()
        self._templates = environment_of(__package__)

    def verdict(self, request: Request) -> Response:
        self.watcher.refresh()
        if self.watcher.catalog is None or not self.watcher.is_published:
            said = ""
            with contextlib.suppress(OSError):
                said = (self.watcher.project.store.validation / "summary.md").read_text("utf-8", "replace")
            return self._page("no_verdict", said=said.removeprefix("## ").splitlines())
        asked, is_stale = request.query_params.multi_items(), bool(self.watcher.stale)
        return self._page("overview", **overview(self.watcher.catalog, asked, is_stale=is_stale))

    def objects(self, request: Request) -> Response:
        view = self._view(request)
        is_of_pixels, asked = all_tasks()[view.task].unit == "pixel", request.query_params.get("page")
        listing = ObjectListing.of(view, asked, _OBJECTS_PER_PAGE, is_of_pixels=is_of_pixels)
        tiles = object_tiles(
            self.watcher.project, self._frames, view.model, listing.rows, is_of_pixels=is_of_pixels
        )
        return self._page("objects", view=view, tiles=tiles, is_of_pixels=is_of_pixels, **vars(listing))

    def objects_csv(self, request: Request) -> Response:
        return _download("objects.csv", self._view(request))

    def frame(self, request: Request) -> Response:
        self.watcher.refresh()
        return self._page("frame", **frame_page(self.watcher, self._frames, request.query_params))

    def seek(self, request: Request) -> Response:
        self.watcher.refresh()
        return RedirectResponse(link("/frame", frame_sought(self.watcher, request.query_params)).unescape())

    def tracks(self, request: Request) -> Response:
        results, asked, catalog = self._results(), request.query_params, self.watcher.catalog
        if catalog is None or not catalog.on_tracks:
            raise HTTPException(
                404, "No model was scored on labelled tracks. Add a sequence whose objects have ids."
            )
        model = catalog.model(asked.get("model") or catalog.on_tracks[0])
        sessions = catalog.tracked(model)
        session = asked.get("session") or next(iter(sessions), None)
        rows = results.tracks(model, session=session)
        tracks = tracks_in(rows)
        page = Page.of(asked.get("page"), _OBJECTS_PER_PAGE, tracks.height)

        def href(row: Mapping[str, Any]) -> str:
            frame = {key: row[key] for key in FrameId._fields}
            return link("/frame", frame, model=model, box=box_text(row["box"]), track=row["track"])

        return self._page(
            "tracks",
            model=model,
            session=session,
            sessions=sessions,
            page=page,
            shown=lanes_of(rows, page.cut(tracks)),
            has_ids=rows["result_track"].count() > 0,
            href=href,
            palette=palette,
        )

    def sessions(self, request: Request) -> Response:
        self.watcher.refresh()
        return self._page("sessions", **session_table(self.watcher, request.query_params.get("by")))

    def session(self, request: Request) -> Response:
        self.watcher.refresh()
        asked, project = request.query_params, self.watcher.project
        name = project.source(asked.get("session", "")).name
        try:
            table = pl.DataFrame() if name in self.watcher.failures else frames_in(project, name)
        except EdgeFirstError:  # the session's own line says why
            table = pl.DataFrame()
        model, order = asked.get("model"), asked.get("order")
        objects, orders = session_objects(self.watcher.catalog, name, model), []
        if table.height:
            measures = frame_orders(project, name, model, table, objects)
            table, orders = in_order(measures, order), measures.columns[len(FRAME_KEY) :]
        order = order if order in orders else None
        catalog, findings = self.watcher.catalog, findings_of(project, name)
        profile = catalog.results.profiles(model).filter(session=name).to_dicts() if catalog else []
        frames = Page.of(asked.get("page"), _FRAMES_PER_PAGE, table.height)
        listed = Page.of(asked.get("findings"), _FINDINGS_PER_PAGE, findings.height)
        return self._page(
            "session",
            line=session_lines(self.watcher)[name],
            page=frames,
            tiles=frame_tiles(project, self._frames, name, frames.cut(table), model, order, objects),
            model=model,
            order=order,
            orders=orders,
            profiles=profile,
            findings_page=listed,
            findings=listed.cut(findings),
        )

    def profiles(self, request: Request) -> Response:
        results, asked = self._results(), request.query_params
        rows = sessions_by(results.profiles(asked.get("model")), asked.get("by"))
        page = Page.of(asked.get("page"), _SESSIONS_PER_PAGE, rows.height)
        return self._page(
            "profiles",
            rows=page.cut(rows),
            page=page,
            model=rows["model"].first(),
            by=asked.get("by"),
            order=ORDER_OF_MEASURE.get(asked.get("by", "")),
            line=results.result.insight.drift,
        )

    def suspects(self, request: Request) -> Response:
        rows, asked = self._suspects(request), request.query_params
        page = Page.of(asked.get("page"), _OBJECTS_PER_PAGE, rows.height)
        return self._page(
            "suspects",
            page=page,
            tiles=suspect_tiles(self.watcher.project, self._frames, page.cut(rows)),
            query={key: asked.get(key) or None for key in _SUSPECT_FILTERS},
            choices={
                "kind": KINDS,
                "session": self._results().suspects(all=True)["session"].unique().sort().to_list(),
            },
            palette=palette,
        )

    def suspects_csv(self, request: Request) -> Response:
        return _download("suspects.csv", [self._suspects(request)])

    def history(self, request: Request) -> Response:
        self.watcher.refresh()
        return self._page("history", runs=history_of(self.watcher.project.store).reverse().to_dicts())

    def compare(self, request: Request) -> Response:
        self.watcher.refresh()
        asked, project = request.query_params, self.watcher.project
        found = RunComparison(project.store, asked.get("before"), asked.get("after"))
        change = asked.get("change") or None
        rows = found.objects.rows.filter(change=change) if change else found.objects.rows
        page = Page.of(asked.get("page"), _OBJECTS_PER_PAGE, rows.height)
        tiles = (
            object_tiles(project, self._frames, found.followed[1], page.cut(rows)) if found.followed else []
        )
        return self._page(
            "compare",
            found=found,
            tables=comparison_tables(found),
            runs=History(project.store).runs()[::-1],
            change=change,
            page=page,
            tiles=tiles,
        )

    def run(self, request: Request) -> Response:
        """Redirect Dagster's link to the first page, or to the run's report if a later run replaced it."""
        self.watcher.refresh()
        run = History(self.watcher.project.store).find(request.path_params["run"])
        is_current = self._state()["run"] == run.id
        return RedirectResponse("/" if is_current else f"/history/{run.id}/report.html")

    def kept_file(self, request: Request) -> Response:
        history, name = History(self.watcher.project.store), request.path_params["name"]
        run = history.find(request.path_params["run"])
        if name not in _KEPT_FILES or not history.has(run.id, name):
            raise HTTPException(404, f"Run {run.id} has no such file.")
        self.watcher.refresh()
        notice = self.watcher.notice if self._state()["run"] == run.id else _EARLIER
        text = (history.folder(run.id) / name).read_text("utf-8")
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        if name.endswith(".json"):
            # It stays the same document, with one more key at its top.
            text = text.replace("{", f'{{\n "not_current": {json.dumps(notice)},', 1) if notice else text
            return Response(text, headers=headers, media_type="application/json")
        return HTMLResponse(_with_notice(text, notice) if notice else text, headers=headers)

    def state(self, request: Request) -> Response:
        """Return the current run and notice. Open pages poll this every few seconds."""
        self.watcher.refresh(patient=True)
        self.watcher.warm_up()
        return JSONResponse(self._state())

    def problem(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self._page("problem", error.status_code, message=error.detail)
        status = 400 if isinstance(error, ConfigError) else 409 if isinstance(error, StoreError) else 404
        return self._page("problem", status, message=str(error))

    def _results(self) -> Results:
        self.watcher.refresh()
        if self.watcher.catalog is None:
            raise HTTPException(404, "There are no results yet. `edgefirst-assets run` makes them.")
        return self.watcher.catalog.results

    def _suspects(self, request: Request) -> pl.DataFrame:
        kind, session, every = (request.query_params.get(key) or None for key in _SUSPECT_FILTERS)
        return self._results().suspects(kind=kind, session=session, all=bool(every))

    def _view(self, request: Request) -> View:
        self.watcher.refresh()
        if self.watcher.catalog is None or not self.watcher.catalog.scored:
            raise HTTPException(
                404, "No model has been scored yet. Name one in the config, and run `edgefirst-assets run`."
            )
        return View.of(self.watcher.catalog, request.query_params.multi_items())

    def _state(self) -> dict[str, str]:
        catalog = self.watcher.catalog
        run = catalog.results.id if catalog and self.watcher.is_published else None
        return {"run": run or "", "notice": self.watcher.notice}

    def _page(self, name: str, status: int = 200, /, **values: Any) -> Response:
        shared: dict[str, Any] = {
            "link": link,
            "slice_query": slice_query,
            "metric_query": metric_query,
            "attribute": ATTRIBUTE,
        }
        shared |= {
            "state": self._state(),
            "failures": self.watcher.failures,
            "catalog": self.watcher.catalog,
            "release": version("edgefirst-assets"),
        }
        text = self._templates.get_template(f"pages/{name}.html").render(shared | values)
        return HTMLResponse(text.encode(errors="backslashreplace"), status)


def _with_notice(report: str, notice: str) -> str:
    """Add a notice to a report as it is served, so that the stored file stays unchanged."""
    words = f'{html.escape(notice)} <a href="/">See the current state.</a>'
    banner = f'<p id="notice" role="alert" style="{_BANNER_STYLE}">{words}</p>'
    return report.replace("<title>", "<title>Not current · ", 1).replace("<body>", f"<body>{banner}", 1)


def _download(name: str, parts: Iterable[pl.DataFrame]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(csv_parts(parts), media_type="text/csv", headers=headers)
