"""The step that measures a session's images and each model's detections on them. It needs no labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.insight.settings import PIXELS_VERSION, PROFILE_VERSION, roles_of
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE, cache_name, predictions_name
from edgefirst_assets.pipeline.step import Built, Plan, Step
from edgefirst_assets.pipeline.steps.annotations import zones_of
from edgefirst_assets.pipeline.steps.lmdb_cache import pixel_settings
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import Stamp

_WITHOUT_A_CACHE = Recipe(256, 256, "resize", reduced_decode=True)


class ProfileStep(Step):
    name = SESSION_PROFILE
    description = "One row per frame: its image statistics and each model's detections. It needs no labels."
    gates = False
    has_own_section = True
    path = "session_profile/{session}.arrow"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        project, self._roles = plan.project, roles_of(plan.project.config)
        lead = project.models.get(self._roles.lead or "")
        cached = (lead and lead.recipe) or next(iter(project.recipes.values()), None)
        self._cache = cache_name(cached.name) if cached and cached.name in project.recipes else None
        # Imported predictions need no cache, but confidence intervals need the pixels to count copies once.
        gate = project.config.gate
        self._recipe = cached or (_WITHOUT_A_CACHE if gate and gate.uses_intervals else None)
        caches = [self._cache] if self._cache else []
        self.upstream = [ANNOTATIONS, *caches, *map(predictions_name, project.models)]

    def own_inputs(self) -> dict[str, str]:
        """Return the key's inputs.

        They cover the frames but not the labels, so fixing a label costs nothing.
        """
        project, config = self.project, self.project.config
        thresholds = {name: model.config.threshold for name, model in project.models.items()}
        part = SessionFacts.of(self.stored(ANNOTATIONS).require()).labelled_part(config)
        return {
            "frames": self._frames_key(),
            **({"labelled frames": part} if part else {}),
            **{name: self.stored(name).require().key for name in map(predictions_name, project.models)},
            "settings": hash_value(
                [PROFILE_VERSION, thresholds, self._roles.baseline, config.aliases, project.vocabulary]
            ),
            "zones": hash_value(zones_of(self.plan).ignore_zones),
        }

    def _frames_key(self) -> str:
        config, facts = self.project.config, SessionFacts.of(self.stored(ANNOTATIONS).require())
        frames = (
            facts.pixels_in_scored_groups(config) if facts.frames_in_scored_groups(config) else facts.groups
        )
        return hash_value([PIXELS_VERSION, frames, self._recipe and pixel_settings(self._recipe)])

    def needs_cache(self) -> bool:
        earlier = self.output.stamp()
        return earlier is None or earlier.inputs["frames"] != self._frames_key()

    def build(self, target: Path, inputs: dict[str, str]) -> tuple[Stamp, Work]:
        from edgefirst_assets.pipeline.pixels import PixelSource
        from edgefirst_assets.pipeline.steps.session_profile_builder import build_profile

        reuse = None if self.needs_cache() else self.output.path
        predictions = {name: self.stored(predictions_name(name)) for name in self.project.models}
        cache = self.plan.steps[self._cache].require_current() if self._cache and not reuse else None
        pixels = (
            PixelSource(self.project.source(self.session), self._recipe, cache)
            if self._recipe and SessionFacts.of(self.stored(ANNOTATIONS).require()).has_pixels
            else None
        )
        return build_profile(
            target,
            inputs,
            self.project,
            self.stored(ANNOTATIONS),
            predictions,
            zones_of(self.plan),
            pixels,
            reuse,
        )

    def column_meanings(self) -> Mapping[str, str]:
        from edgefirst_assets.insight.profile import profile_columns
        from edgefirst_assets.schema.columns import meanings_of

        return meanings_of(profile_columns(self.project.models))

    def preview(self, built: Built) -> dict[str, Any]:
        summary = built.stamp.summary
        of_models = {
            f"{model} {name}": spread[0]
            for model, each in summary["models"].items()
            for name, spread in each["measures"].items()
        }
        return {name: spread[0] for name, spread in summary["measures"].items()} | of_models
