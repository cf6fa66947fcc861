"""A session's labels, as one table."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from edgefirst_assets.buckets.downloads import forget_downloads
from edgefirst_assets.captures.discovery.fingerprint import fingerprint
from edgefirst_assets.captures.files.listing import Listing, ListingSummary, list_session
from edgefirst_assets.captures.files.settings import read_attributes, read_zones
from edgefirst_assets.captures.files.zones import Zones
from edgefirst_assets.errors import SessionChangedError
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.project import last_change_seen
from edgefirst_assets.pipeline.step import Built, Markdown, Plan, Step
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp

_SHOWN_FINDINGS = 50


class AnnotationsStep(Step):
    name = ANNOTATIONS
    description = "One row per annotation in EdgeFirst's schema, whatever format the labels came in."
    group = "captures"
    path = "annotations/{session}.arrow"
    side_paths = ("findings/{session}.arrow",)

    prefetched: ListingSummary | None = None  # set if another process has already listed the session

    @cached_property
    def listing(self) -> Listing:
        return list_session(self.project.source(self.session), self.project.config)

    @property
    def listing_summary(self) -> ListingSummary:
        return self.prefetched or self.listing

    def forget_listing(self) -> None:
        """Free the listing, since those of a million files would take a gigabyte."""
        self.prefetched = None
        vars(self).pop("listing", None)

    @cached_property
    def attributes(self) -> dict[str, str]:
        return read_attributes(self.project.source(self.session))

    @cached_property
    def zones(self) -> Zones:
        return read_zones(self.project.source(self.session))

    @property
    def findings(self) -> StoredFile:
        return StoredFile(self.project.store, self.project.store.root / self.location(self.side_paths[0]))

    def facts(self) -> SessionFacts:
        return SessionFacts.of(self.output.require())

    def last_change(self) -> float | None:
        config = self.project.config
        if config.ready_marker is not None:
            return None
        summary = self.listing_summary
        if config.has_sessions_in_a_bucket:
            return last_change_seen(self.project, self.session, summary.digest, summary.last_change)
        return summary.last_change

    def own_inputs(self) -> dict[str, str]:
        # These are not part of the key, but a faulty session.toml must fail the session.
        _ = self.attributes, self.zones
        source, config, memo = self.project.source(self.session), self.project.config, self.project.store.memo
        inputs = fingerprint(source, self.listing_summary, config, memo, deadline=self.plan.deadline)
        if corrections := self.project.corrections.hash_of(self.session, memo):
            inputs["corrections"] = hash_value([corrections, config.groups])  # a pick's group depends on them
        if inputs["frames"] == hash_value({}):  # it has no file of frames
            inputs["images needed"] = str(config.needs_pixels)
        return inputs | ({"unlabelled frames": "none"} if self._only_labelled else {})

    @property
    def _only_labelled(self) -> bool:
        """Whether to leave out the rest of a partly labelled session, which only advisory steps read."""
        return not self.project.has_advisory_steps

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.annotations_builder import build_annotations

        source, config = self.project.source(self.session), self.project.config
        if source.share is None:  # the sequences of one dataset share its downloaded archives
            forget_downloads()
        built = build_annotations(
            target,
            inputs,
            source,
            config,
            self.listing,
            self.findings,
            self.output.stamp(),
            only_labelled=self._only_labelled,
        )
        if self.own_inputs().get("corrections") != inputs.get("corrections"):
            raise SessionChangedError(
                f"The corrections of {self.session} changed while they were read. Run again."
            )
        return built

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.schema.columns import ANNOTATION_COLUMNS, meanings_of

        return meanings_of(ANNOTATION_COLUMNS)

    def preview(self, built: Built) -> dict[str, Any]:
        from edgefirst_assets.report.formats.previews import class_histogram
        from edgefirst_assets.storage.tables import read_table

        classes = Markdown(class_histogram(read_table(self.output.path)))
        return {"classes": classes, "findings": self.most_severe_findings()}

    def serious_findings(self) -> list[dict[str, Any]]:
        """Return the file, code and remedy of each warning and error."""
        from edgefirst_assets.pipeline.steps.annotations_builder import read_findings

        if not self.findings.stamp():
            return []
        rows = read_findings(self.findings.path)
        return rows.filter(rows["severity"] != "info").select("file", "code", "remedy").to_dicts()

    def most_severe_findings(self) -> list[dict[str, Any]]:
        from edgefirst_assets.pipeline.steps.annotations_builder import read_findings

        return read_findings(self.findings.path).drop("session").head(_SHOWN_FINDINGS).to_dicts()


def zones_of(plan: Plan) -> Zones:
    """Return the zones and lines of a plan's session."""
    annotations = plan.steps[ANNOTATIONS]
    assert isinstance(annotations, AnnotationsStep)
    return annotations.zones
