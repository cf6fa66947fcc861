"""Sources of predictions: one that follows another model, and one that follows a project step too."""

import polars as pl

from edgefirst_assets.models.table import with_boxes
from edgefirst_assets.pipeline.project_step import ProjectStep
from edgefirst_assets.pipeline.sources.source import Predictions, PredictionSource
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table, write_table


class Mirror(PredictionSource):
    """Flips the boxes of the model in `from`, left to right."""

    def predict(self, inputs):
        return Predictions(map(self.flipped, self.parent_predictions()))

    def flipped(self, rows):
        boxes = rows["box_pixels"].to_numpy().copy()
        boxes[:, 0] = rows["size"].to_numpy()[:, 0] - boxes[:, 0] - boxes[:, 2]
        return with_boxes(rows, boxes)


class CommonestClass(ProjectStep):
    name = "commonest_class"
    description = "The class that is labelled most often."
    upstream = ("annotations",)

    def build(self, target, inputs):
        labels = pl.concat(read_table(path, ["label"]) for path in self.of_sessions("annotations").values())
        write_table(target, [labels.select(pl.col("label").mode().min())], stamp := Stamp(inputs))
        return stamp, Work()


class OneGuess(PredictionSource):
    """Gives every box of the model in `from` the commonest class."""

    def dependencies(self):
        return [*super().dependencies(), "commonest_class"]

    def predict(self, inputs):
        label = read_table(self.stored("commonest_class").path).item()
        guess = pl.when(pl.col("label").is_not_null()).then(pl.lit(label))
        return Predictions(rows.with_columns(label=guess) for rows in self.parent_predictions())
