"""A session's frames, resized and padded by one recipe."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.versions import decoder_version
from edgefirst_assets.pipeline.names import ANNOTATIONS, cache_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Built, Markdown, Plan, Step
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import DROPPED_SUFFIX, Stamp, Store, is_dropped

DROPPED = "dropped"
_USES = "cache-uses"


class CacheStep(Step):
    group = "caches"
    may_be_dropped = True
    work_count = "frames_decoded"
    path = "lmdb_cache/{recipe.name}/{session}.db"
    side_paths = ("lmdb_cache/{recipe.name}/{session}" + DROPPED_SUFFIX,)
    upstream = (ANNOTATIONS,)

    is_wanted = False  # set by a caller that is about to read the cache, so a dropped one is rebuilt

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
        """Return whether a model file is unreadable. Its recipe is then unknown, so it may need any cache."""
        return any(model.error and model.config.path for model in project.models.values())

    def own_inputs(self) -> dict[str, str]:
        return super().own_inputs() | pixel_settings(self.recipe)

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.steps.lmdb_cache_builder import build_cache

        source, reuse = self.project.source(self.session), self.reusable(inputs, ignoring=ANNOTATIONS)
        return build_cache(
            target, inputs, source, self.recipe, self.stored(ANNOTATIONS), reuse, self.unfinished
        )

    def finish(self, stamp: Stamp) -> Stamp:
        self.output.path.with_suffix(DROPPED_SUFFIX).unlink(missing_ok=True)
        return stamp

    def why_stale(self, inputs: dict[str, str]) -> str | None:
        """Treat a dropped cache as current, even if its labels change, until something needs its pixels."""
        reason = super().why_stale(inputs)
        if reason is None or not is_dropped(self.output.path):
            return reason
        if self.is_wanted or self.project.config.cache_limit is None or self.is_asked_for:
            return "it was dropped"
        for step in self._followers:
            with contextlib.suppress(EdgeFirstError):  # it cannot run anyway, and says why itself
                if step.needs_cache():
                    return f"it was dropped, and {step.name} needs it"
        return None

    def current_stamp(self, inputs: dict[str, str]) -> Stamp:
        return (
            Stamp(inputs, {DROPPED: True}) if is_dropped(self.output.path) else super().current_stamp(inputs)
        )

    def require_current(self) -> Path:
        self.is_wanted = True
        self.project.store.memo.put(_USES, self.location(), time.time())
        return super().require_current()

    @property
    def is_asked_for(self) -> bool:
        """Whether the config lists this cache under [[caches]], in which case it is never dropped."""
        return self.recipe in map(Recipe.from_config, self.project.config.caches)

    def is_dispensable(self) -> bool:
        try:
            return not self.is_asked_for and not any(step.needs_cache() for step in self._followers)
        except EdgeFirstError:
            return False

    @property
    def _followers(self) -> list[Step]:
        return [step for step in self.plan.steps.values() if self.name in step.upstream]

    def preview(self, built: Built) -> dict[str, Any]:
        if DROPPED in built.stamp.summary:
            return {DROPPED: "Dropped for `cache_limit`. Materialize this asset alone to build it again."}
        from edgefirst_assets.report.formats.previews import contact_sheet

        return {"contact_sheet": Markdown(contact_sheet(self.output.path))}


def last_use(store: Store, cache: Path) -> float:
    used = store.memo.get(_USES, cache.relative_to(store.root).as_posix())
    return float(max(used or 0, cache.stat().st_mtime))


def pixel_settings(recipe: Recipe) -> dict[str, str]:
    """Return the key inputs that a preprocessed frame depends on, besides its source."""
    return {"recipe": recipe.name, "image decoder": decoder_version()}
