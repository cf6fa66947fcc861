"""The commands that examine a model, and `recalibrate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefirst_assets.cli import display
from edgefirst_assets.cli.options import AsJson, ConfigFile, ExitCode
from edgefirst_assets.commands import inspect as inspecting
from edgefirst_assets.config import config_at
from edgefirst_assets.models.inspection import config_block, toml_value
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.calibration import unpin
from edgefirst_assets.text.wording import counted

if TYPE_CHECKING:
    from edgefirst_assets.insight.diagnosis.layers import Ranking
    from edgefirst_assets.insight.settings_search import Trial

_MIN_USEFUL_SCORE = 0.05
_LAYERS_SHOWN = 12


def inspect(
    model: Annotated[str, typer.Argument(help="A model file, or a model's name in the config.")],
    find_settings: Annotated[
        bool, typer.Option("--find-settings", help="Try decoders and preprocessing on labelled frames.")
    ] = False,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="The model's class names.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show a model's tensors and classes, and the settings that it would run with."""
    project = Project(config_at(config))
    if find_settings:
        _find_settings(project, model, labels, as_json=as_json)
        return
    description, is_readable = inspecting.inspect_model(project, model, labels, as_json=as_json)
    (print if as_json else display.say)(description)
    raise typer.Exit(0 if is_readable else ExitCode.BAD_CALL)


def diagnose(
    candidate: Annotated[
        str, typer.Argument(help="The model that lost accuracy, by its name in the config.")
    ],
    baseline: Annotated[
        str, typer.Argument(help="The model to compare it with, such as the float original.")
    ],
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Explain a model's accuracy drop and, for a quantised ONNX model, list the nodes to leave in float."""
    import polars as pl

    from edgefirst_assets.commands import diagnose as diagnosing

    project = Project(config_at(config))
    with display.progress_bars():
        drop, ranking = diagnosing.diagnose(project, candidate, baseline)
    if as_json:
        display.print_json(drop.to_json() | asdict(ranking))
        return
    display.say(drop.summary)
    if drop.swaps and drop.is_real:
        display.say("")
        gains = {"with the baseline's": list(drop.swaps), f"gain in {drop.metric}": list(drop.swaps.values())}
        display.show_table(pl.DataFrame(gains))
    if drop.differences:
        display.say("\n  ".join(["\nWhat else differs:", *drop.differences]))
    _show_ranking(ranking, drop.metric, project.name_of(baseline) or baseline, project.config.aimed_drop)


def recalibrate(
    model: Annotated[str, typer.Argument(help="A model that `quantize` or `convert` makes.")],
    config: ConfigFile = None,
) -> None:
    """Release a model's calibration frames. The next run chooses them afresh, and makes the model again."""
    unpin(Project(config_at(config)), model)
    display.say(f"The next run chooses new calibration frames for `{model}`. Until then, its file is kept.")


def _find_settings(project: Project, model: str, labels: Path | None, *, as_json: bool) -> None:
    import polars as pl

    from edgefirst_assets.insight.settings_search import CLEAR_GAIN, SEARCHED

    spec, search, frames = inspecting.find_settings(project, model, labels)
    assert search.chosen.score is not None
    metric, value = search.chosen.score
    warning = (
        "Even the best settings score near zero. Check `labels` and `aliases`, and how the model was trained."
    )
    warnings = [warning] if value < _MIN_USEFUL_SCORE else []

    def score_of(trial: "Trial") -> float | None:
        return trial.score.value if trial.score else None

    if as_json:
        trials = [
            {"settings": each.settings, "score": score_of(each), "problem": each.problem}
            for each in search.trials
        ]
        found = {"settings": search.chosen.settings, "metric": metric, "score": value, "frames": frames}
        display.print_json(found | {"trials": trials, "warnings": warnings, "toml": config_block(spec)})
        return
    # Dozens of readings of the head are tried, and most of them are nonsense.
    heads = [each for each in search.trials if each.settings.get("head") and each is not search.chosen]
    rows = [
        {key: str(each.settings.get(key) or "default") for key in SEARCHED}
        | {"head": toml_value(head) if (head := each.settings.get("head")) else ""}
        | {
            metric: score_of(each),
            "outcome": "chosen" if each is search.chosen else "refused" if each.problem else "",
        }
        for each in search.trials
        if each not in heads[1:]
    ]
    display.show_table(pl.DataFrame(rows, infer_schema_length=None))
    if heads[1:]:
        display.say(f"--json also lists {counted(len(heads) - 1, 'other reading')} of the head.")
    display.say(
        f"\nScored on {counted(frames, 'labelled frame')}. "
        f"Given or usual settings are preferred when they score within {CLEAR_GAIN} of the best."
    )
    for warning in warnings:
        display.say(warning, style="yellow")
    display.say(f"\nFor {project.config_path.name}:\n\n{config_block(spec)}")


def _show_ranking(ranking: "Ranking", metric: str | None, baseline: str, aim: float) -> None:
    import polars as pl

    if ranking.layers:
        shown = ranking.layers[:_LAYERS_SHOWN]
        display.say(f"\nThe worst of {counted(len(ranking.layers), 'quantised layer')}, each tried alone:\n")
        rows = [{"layer": each.name, "operator": each.operator, "error": each.error} for each in shown]
        display.show_table(pl.DataFrame(rows))
        plans = (
            pl.DataFrame(map(asdict, ranking.mends)).drop("nodes").rename({"layers": "layers left in float"})
        )
        display.say("")
        display.show_table(plans.rename({"value": metric}) if metric else plans.drop("value"))
    if ranking.leave_in_float:
        advised = counted(ranking.mends[-1].layers, "layer")
        display.say(
            f"\nFor a drop of at most {aim:g}, leave {advised} in float. In ONNX Runtime's quantiser:\n"
        )
        display.say(f"nodes_to_exclude={json.dumps(ranking.leave_in_float)}")
        display.say(
            f'\nOr give a model `from = "{baseline}"` and `quantize = true`. '
            "That first tries ways to keep every layer in int8."
        )
    elif ranking.layers:
        display.say(f"\nThe drop is at most {aim:g} with no layer in float.")
    if ranking.note:
        display.say(f"\n{ranking.note}")
