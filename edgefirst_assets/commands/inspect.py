"""Inspect a model, given by its name in the config or by its path, and search for its settings."""

import functools
import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.models.inspection import describe_model, model_facts
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.project import Project, model_name_for
from edgefirst_assets.storage.memo import Memo, ReadOnlyMemo

if TYPE_CHECKING:
    from edgefirst_assets.insight.settings_search import Search

_SEARCHED_FRAMES = 60


def inspect_model(
    project: Project, name_or_path: str, labels: Path | None = None, *, as_json: bool = False
) -> tuple[str, bool]:
    """Return the model's description, and whether its file could be read.

    A board is always queried again, because its remembered details may be out of date.
    """
    name, model = _model_of(project, name_or_path, labels)
    with tempfile.TemporaryDirectory() as scratch:  # looking at a model must not leave a store behind
        parent = project.model(model.from_) if model.from_ else None
        spec = project.resolve(name, model, Memo(Path(scratch)), parent)
    if spec.awaits_its_file and not spec.error:
        spec.check_usable()
    if spec.board and spec.board.machine and project.store.memo.folder.is_dir():
        replace(spec.board, memo=project.store.memo).remember(spec.board.machine)
    description = json.dumps(model_facts(spec), indent=1) if as_json else describe_model(spec)
    return description, model.path is None or spec.model_info is not None


def find_settings(
    project: Project, name_or_path: str, labels: Path | None = None
) -> "tuple[ModelSpec, Search, int]":
    """Return the model with the best settings, all trials, and the number of frames used."""
    from edgefirst_assets.commands.sampling import sample_of
    from edgefirst_assets.insight.settings_search import SEARCHED, search_settings
    from edgefirst_assets.models.predictor import predict_all

    name, model = _model_of(project, name_or_path, labels)
    if model.path is None:
        raise ConfigError(f"`{name}` has no `path`, so it has no settings to try. Name a model with one.")
    if model.from_:
        raise ConfigError(
            f"`{name}` sees the crops of `{model.from_}`, and settings are tried on whole frames. "
            "Try its file as a model of its own, on a session of labelled crops."
        )
    sample = sample_of(project, _SEARCHED_FRAMES)
    if not sample.is_labelled:
        raise ConfigError(f"No session in {project.config.sessions} has labels to try settings on. Add one.")
    fitted, memo = functools.cache(sample.fitted), ReadOnlyMemo(project.store.memo.folder)

    def resolve(choice: Mapping[str, Any]) -> ModelSpec:
        keys = model.given() | dict(choice)
        spec = project.resolve(name, ModelConfig.model_validate(keys), memo, None)
        # A pose or oriented-box head is shaped like a plain detector's. Only its labels can tell them apart.
        if choice and not sample.has_labels_for(spec) and spec.tasks != resolve({}).tasks:
            return replace(
                spec, error=spec.explain("the labels have no keypoints or oriented boxes to try it on.")
            )
        return spec

    search = search_settings(
        resolve, lambda spec: sample.score(spec, predict_all(spec, fitted(spec.frame_recipe)))
    )
    if search.chosen.score is None:
        problem = search.chosen.problem or "the labels are for another task, or name none of its classes."
        raise ModelError(resolve({}).explain(f"no settings could be scored: {problem}"))
    return resolve(dict.fromkeys(SEARCHED) | search.chosen.settings), search, len(sample.frames)


def _model_of(project: Project, name_or_path: str, labels: Path | None) -> tuple[str, ModelConfig]:
    """Return the model's name and config. A file that the config lists gets its settings from there."""
    path, models = Path(name_or_path).absolute(), project.config.models
    name = project.name_of(name_or_path)
    if name is None and not path.is_file():
        known = ", ".join(models) or "none"
        raise ModelError(f"{name_or_path} is neither a file nor a model of the config. Its models: {known}.")
    model = ModelConfig(path=path) if name is None else models[name]
    model = model.model_copy(update={"labels": labels.absolute()}) if labels else model
    return name or model_name_for(path), model
