"""The `export` commands, which write validator caches, EdgeFirst datasets, calibration frames and models."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.filenames import TRAIN, split_in
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.exports.calibration import calibration_images, write_calibration
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.pipeline.cache_limit import restore_cache
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.pipeline.steps.calibration_builder import available_frames, load_rows, pick_varied
from edgefirst_assets.pipeline.steps.label_suspects_builder import class_numbers
from edgefirst_assets.pipeline.steps.session_profile_builder import chosen_classes
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.results.history import History
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema.classes import class_key, is_placeholder
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.storage.hashing import sha256_of
from edgefirst_assets.text.wording import counted, some_of


def export_cache(
    project: Project, out: Path, model_name: str, validator: int, sessions: Sequence[str] | None
) -> int:
    """Write a cache for edgefirst-validator, and return its number of frames."""
    from edgefirst_assets.exports.validator_cache import (
        check_exportable,
        export_validator_cache,
        is_our_export,
    )

    check_output(out, project.config_path, is_replaceable=is_our_export, kind="an earlier export")
    model = project.model(model_name)
    check_exportable(out, model, validator=validator)
    assert model.recipe is not None
    caches = []
    for annotations in _current_annotations(project, sessions):
        if not SessionFacts.of(annotations.output.require()).scored_frames(project.config):
            continue  # the validator would treat its frames as background
        caches.append(restore_cache(project, annotations.session, model.recipe.name))
    config = project.config
    return export_validator_cache(
        out, caches, model, validator=validator, groups=config.scores_group, aliases=config.aliases
    )


def export_sessions(project: Project, out: Path, sessions: Sequence[str] | None) -> int:
    """Write one EdgeFirst dataset, and return its number of frames."""
    from edgefirst_assets.exports.dataset import check_replaceable, export_dataset, is_an_export

    check_output(
        out, project.config_path, is_replaceable=is_an_export, kind="an earlier export, or has been edited"
    )
    check_replaceable(out)
    steps = _current_annotations(project, sessions)
    return export_dataset(out, [(project.source(step.session), step.output.path) for step in steps])


def export_splits(
    project: Project, out: Path, sessions: Sequence[str] | None, format_name: str
) -> Counter[str]:
    """Write the labelled frames as a YOLO or COCO dataset, and return how many each split has."""
    from edgefirst_assets.exports.training import TrainingSession, export_for_training, is_a_training_export

    check_output(
        out,
        project.config_path,
        is_replaceable=is_a_training_export,
        kind="an earlier export, or has been edited",
    )
    if Path.cwd().is_relative_to(out.resolve()):
        raise ConfigError(f"{out} is the working directory, or holds it. Name a new folder.")
    config, wanted = project.config, {project.source(name).name for name in sessions or project.sessions}
    parts, used = [], list[str]()
    # Every session is read, since any of them may hold the scored original of a training frame.
    for step in _current_annotations(project, None):
        facts = SessionFacts.of(step.output.require())
        splits = {
            group: TRAIN if config.trains_on(group) else "test" if split_in(group or "") == "test" else "val"
            for group, _, _ in facts.labelled_groups
        }
        names = class_numbers(project) if facts.bare_numbers else {}
        if splits:
            parts.append(
                TrainingSession(
                    project.source(step.session), step.output.path, splits, names, step.session in wanted
                )
            )
            used += [names.get(name, name) for name in (*facts.classes, *facts.used_classes)]
    if not any(each.is_exported for each in parts):
        raise ConfigError(
            "No frame has labels, so there is nothing to export. `edgefirst-assets pick` chooses some."
        )
    named = {class_key(name): name for name in sorted(used, reverse=True) if not is_placeholder(name)}
    classes = chosen_classes(project) or sorted(
        named.values(), key=lambda name: name.zfill(9) if name.isdecimal() else name
    )
    return export_for_training(out.resolve(), parts, list(dict.fromkeys(classes)), format_name)


def _current_annotations(project: Project, sessions: Sequence[str] | None) -> list[Step]:
    steps = [
        session_plan(project, project.source(name).name).steps[ANNOTATIONS]
        for name in sorted(set(sessions or project.sessions))
    ]
    for step in steps:
        step.ensure()
    return steps


@dataclass(frozen=True)
class Calibration:
    frames: pl.DataFrame  # columns: `session`, FRAME_KEY and `scored`
    warnings: list[str]


def export_calibration(
    project: Project,
    out: Path,
    model_name: str,
    count: int,
    sessions: Sequence[str] | None,
    *,
    as_images: bool,
) -> Calibration:
    check_output(out, project.config_path)
    model = project.model(model_name)
    if model.config.from_:
        raise ConfigError(
            f"`{model.name}` takes the detections of `{model.config.from_}`. Name the detector."
        )
    if model.settings is None:
        raise ModelError(
            model.error or model.explain("it is imported, and has no input. Name the float model.")
        )
    wanted = {project.source(name).name for name in sessions or project.sessions}
    available, failed = available_frames(project, wanted, is_strict=bool(sessions))
    chosen = pick_varied(project, available.filter(scored=False), count)
    chosen = pl.concat([chosen, pick_varied(project, available.filter("scored"), count - len(chosen))]).sort(
        "row"
    )
    listed = chosen.select("session", *FRAME_KEY, "scored")
    images = calibration_images(load_rows(project, chosen), model.settings)
    write_calibration(out, listed, images, model.settings, as_images=as_images)
    TuningLog(project.store).add_calibration(model.name, chosen["content"].to_list())
    warnings = (
        [f"Skipped sessions that failed: {some_of(failed)}. `edgefirst-assets status` says why."]
        if failed
        else []
    )
    if len(chosen) < count:
        warnings.append(f"There are only {counted(len(chosen), 'distinct frame')}.")
    if scored := int(chosen["scored"].sum()):
        warnings.append(
            f"The sample includes {counted(scored, 'frame')} that the gate scores, which flatters the "
            "quantised model. Add a session without labels or with a training split, or lower --count."
        )
    if "int" in model.settings.input.dtype and not as_images:
        warnings.append(
            f"`{model.name}` takes {model.settings.input.dtype}, and most quantisers want float tensors."
        )
    if model.error:
        warnings.append(f"Check its preprocessing, since it cannot be run yet. {model.error}")
    return Calibration(listed, warnings)


def export_model(project: Project, name: str, out: Path) -> str:
    """Copy the model's file that the last run judged. Return that run's outcome."""
    model = project.model(name)
    model.check_usable()
    if len(model.files) != 1:
        raise ConfigError(f"`{name}` is not one file. Name a model with a `path`, `quantize` or `convert`.")
    if out.suffix.lower() != model.file.suffix.lower():
        raise ConfigError(f"`{name}` is a {model.file.suffix} file. Give {out} that suffix.")
    runs = {run.id: run for run in History(project.store).runs()}
    check_output(
        out,
        project.config_path,
        is_replaceable=lambda path: path.is_file() and sha256_of(path) == model.audit["sha256"],
        kind="the same model",
        inputs=[(model.file, f"the model `{name}`")],
    )
    stamp = StoredFile(project.store, project.store.metrics).stamp()
    run = runs.get(stamp.summary.get("run", "")) if stamp else None
    with staging(out) as scratch:
        copy = Path(shutil.copyfile(model.file, scratch / out.name))
        if stamp is None or run is None or name not in run.models or run.models[name].hash != sha256_of(copy):
            raise ConfigError(
                f"No current result covers this file of `{name}`. Run `edgefirst-assets run` first."
            )
        copy.replace(out)
    return run.verdicts.get(name) or ("not a candidate" if run.complete else "incomplete")
