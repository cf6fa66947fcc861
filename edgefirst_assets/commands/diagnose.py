"""Explain why a candidate scores lower than a baseline, on a sample of the project's frames."""

from typing import TYPE_CHECKING

from edgefirst_assets.commands.sampling import sample_of
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.insight.diagnosis.accuracy_drop import AccuracyDrop
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.names import predictions_name
from edgefirst_assets.pipeline.progress import tracking_trials
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.validation.sample import DROP_FRAMES, Sample, drop_on

if TYPE_CHECKING:
    from edgefirst_assets.insight.diagnosis.layers import Ranking

_FRAMES_FOR_LAYERS = 150


def diagnose(project: Project, candidate: str, baseline: str) -> "tuple[AccuracyDrop, Ranking]":
    """Explain the drop and rank the layers. Stale predictions for the sampled sessions are built first."""
    models = _model(project, candidate), _model(project, baseline)
    if models[0].name == models[1].name:
        raise ConfigError(f"`{models[0].name}` is given twice. Name the candidate, and then its baseline.")
    sample = sample_of(project, DROP_FRAMES)
    for plan in sample.plans:
        for model in models:
            _bring_up_to_date(plan, model.name)
    few = Sample(project, sample.plans, _FRAMES_FOR_LAYERS)
    return drop_on(sample, *models), _ranking(few, *models, project.config)


def _bring_up_to_date(plan: Plan, model: str) -> None:
    if parent := plan.project.model(model).config.from_:
        _bring_up_to_date(plan, parent)
    step = plan.steps[predictions_name(model)]
    if step.why_stale(step.inputs()):
        for needed in (*(plan.steps[name] for name in step.upstream), step):
            needed.ensure()


def _model(project: Project, name_or_path: str) -> ModelSpec:
    model = project.model(project.name_of(name_or_path) or name_or_path)
    model.check_usable()
    return model


def _ranking(sample: Sample, candidate: ModelSpec, baseline: ModelSpec, config: Config) -> "Ranking":
    from edgefirst_assets.insight.diagnosis.layers import Ranking, rank_layers

    if config.models[candidate.name].quantize:
        return Ranking(
            note=f"`quantize` has searched the layers of `{candidate.name}`, and the report shows what it "
            "tried. To leave more in float, lower its `max_drop` or raise its `max_float_layers`."
        )
    if any(model.settings is None or model.file.suffix.lower() != ".onnx" for model in (candidate, baseline)):
        return Ranking(note="Layers are ranked only for a float ONNX model and its quantised version.")
    if candidate.frame_recipe is None or baseline.frame_recipe is None:
        return Ranking(
            note="Layers are ranked only for models that run on whole frames, not on tiles or crops."
        )
    try:
        return rank_layers(
            candidate,
            baseline,
            sample.fitted(baseline.frame_recipe),
            lambda results: sample.score(baseline, results),
            config.aimed_drop,
            tracking_trials(candidate.name),
        )
    except ModelError as error:
        cause = str(error).rpartition(".onnx): ")[2]
        return Ranking(note=f"The layers could not be tried one by one on this machine: {cause}")
