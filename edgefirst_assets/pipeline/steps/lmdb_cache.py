"""A session's frames, fitted by one recipe."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.versions import decoder_version
from edgefirst_assets.pipeline.names import ANNOTATIONS, cache_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Built, Markdown, Plan, Step
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import Stamp


class CacheStep(Step):
    group = "caches"
    work_count = "frames_decoded"
    path = "lmdb_cache/{recipe.name}/{session}.db"
    upstream = (ANNOTATIONS,)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan)
        self.recipe, self.name = recipe, cache_name(recipe.name)
        self.description = (
            f"One sample per frame, fitted to {recipe.width} x {recipe.height} by {recipe.fit}, "
            "with its ground truth."
        )

    @classmethod
    def declare(cls, plan: Plan) -> Iterable[Self]:
        return [cls(plan, recipe) for recipe in plan.project.recipes.values()]

    @classmethod
    def is_plan_incomplete(cls, project: Project) -> bool:
        """While a model cannot be read, any cache may be its own."""
        return any(model.error and not model.imported for model in project.models.values())

    def own_inputs(self) -> dict[str, str]:
        return super().own_inputs() | pixel_settings(self.recipe)

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.builders.cache import build_cache

        source, reuse = self.project.source(self.session), self.reusable(inputs, but_for=ANNOTATIONS)
        return build_cache(target, inputs, source, self.recipe, self.stored(ANNOTATIONS), reuse)

    def preview(self, built: Built) -> dict[str, Any]:
        from edgefirst_assets.report.formats.previews import contact_sheet

        return {"contact_sheet": Markdown(contact_sheet(self.output.path))}


def pixel_settings(recipe: Recipe) -> dict[str, str]:
    """What a fitted frame depends on, beside its source."""
    return {"recipe": recipe.name, "image decoder": decoder_version()}
