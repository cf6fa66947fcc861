"""Advisory steps: one for each session, and one over them all. FAULT in the environment breaks the first."""

import os

import polars as pl

from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table, write_table


class LabelCounts(Step):
    name = "label_counts"
    description = "One row per class, with how often it is labelled."
    gates = False
    upstream = ("annotations",)

    def own_inputs(self):
        if os.environ.get("FAULT") == "planning":
            raise KeyError("out of ideas")
        return super().own_inputs()

    def build(self, target, inputs):
        if os.environ.get("FAULT") == "crash":
            os.abort()
        if os.environ.get("FAULT") == "error":
            raise ZeroDivisionError("out of fingers")
        counts = read_table(self.stored("annotations").path)["label"].value_counts()
        stamp = Stamp(inputs, {"figures": {"labels_counted": counts["count"].sum()}})
        write_table(target, [counts], stamp)
        return stamp, Work()


class LabelTotals(ProjectStep):
    name = "label_totals"
    description = "The same over all sessions."
    gates = False
    upstream = ("label_counts",)

    def build(self, target, inputs):
        counts = pl.concat(map(read_table, self.of_sessions("label_counts").values()))
        stamp = Stamp(inputs, {"figures": {"labels_in_all": counts["count"].sum()}})
        write_table(target, [counts.group_by("label").sum()], stamp)
        return stamp, Work()
