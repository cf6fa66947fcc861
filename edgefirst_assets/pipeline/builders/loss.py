"""Why a candidate scores less than its baseline, from their stored results."""

from edgefirst_assets.insight.diagnosis.loss import Loss, explain_loss
from edgefirst_assets.metrics.results import GateResult
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.builders.sample import Sample
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import Statuses

LOSS_FRAMES = 300


def loss_on(sample: Sample, *models: ModelSpec) -> Loss:
    candidate, baseline = ((model, sample.stored_results(model)) for model in models)
    return explain_loss(candidate, baseline, len(sample.frames), sample.score)


def loss_for_report(project: Project, statuses: Statuses, gate: GateResult | None) -> Loss | None:
    """From stored results alone, if a rule on accuracy holds the candidate back and it does score less."""
    if gate is None or gate.baseline is None:
        return None
    if all(rule.outcome == "pass" or all_metrics()[rule.metric].is_cost for rule in gate.rules):
        return None
    models = project.model(gate.candidate), project.model(gate.baseline)
    plans = [
        status.steps[ANNOTATIONS].step.plan
        for status in statuses.values()
        if status.is_scored(project.config)
        if all(status.current(predictions_name(model.name)) for model in models)
    ]
    loss = loss_on(Sample(project, plans, LOSS_FRAMES), *models) if plans else None
    return loss if loss and (loss.is_real or loss.signs) else None
