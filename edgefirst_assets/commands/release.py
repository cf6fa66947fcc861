"""`export release`: a model that may ship, with all that a colleague needs to deploy it and to check it."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefirst_assets.config import CONFIG_NAME
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.models.inspection import toml_value
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import get_status, project_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.validation.step import has_report, validation_of
from edgefirst_assets.results.opening import results_in
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.storage.hashing import hash_file, sha256_of
from edgefirst_assets.storage.store import FORMAT_VERSION

_EVIDENCE = ("metrics.json", "summary.md", "report.html")
_SCORING_KEYS = {"groups", "aliases", "keypoints", "columns", "frame_stride", "max_excluded", "session"}
_GIT_SECONDS = 60


def export_release(project: Project, out: Path, name: str | None) -> str:
    """Write the release of a candidate whose current verdict is ship, and return the candidate's name."""
    check_output(out, project.config_path)
    store = project.store
    step = validation_of(project_plan(project, get_status(project, wait_to_settle=False)))
    with store.lock(None), staging(out) as scratch:  # no run may replace the results meanwhile
        reason = step.what_changed()
        if reason or not has_report(step.output.require()):
            reason = reason or "its report is missing"
            raise ConfigError(f"There is no current verdict: {reason}. Run `edgefirst-assets run` first.")
        result, folder = results_in(store).result, scratch / "release"
        name = _shipping(result, name)
        models = _with_its_sources(project, name)
        folder.mkdir()
        for model in (each for each in models if each.config.path):
            _copy_model(model, folder / "models" / model.name)
        for file in _EVIDENCE:
            shutil.copyfile(store.validation / file, folder / file)
        (folder / CONFIG_NAME).write_text(_config(project, models), "utf-8")
        manifest = _manifest(project, result, name, models)
        (folder / "release.json").write_text(json.dumps(manifest, indent=1) + "\n")
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        sums = (f"{sha256_of(path)}  {path.relative_to(folder).as_posix()}\n" for path in files)
        (folder / "SHA256SUMS").write_text("".join(sums), "utf-8")
        folder.replace(out)
    return name


def _shipping(result: RunResult, name: str | None) -> str:
    verdicts = result.verdicts
    if not verdicts:
        raise ConfigError("There is no verdict, because the config has no gate. Add a `[gate]`.")
    if name and name not in verdicts:
        raise ConfigError(f"`{name}` is not a candidate. Choose from: {', '.join(verdicts)}.")
    wanted = [name] if name else list(verdicts)
    shipping = [each for each in wanted if verdicts[each] == "ship" and not result.incomplete]
    if not shipping:
        said = ", ".join(f"{verdicts[each]} for `{each}`" for each in wanted)
        raise ConfigError(f"Only a ship gives a release, and the verdict is {said}. {result.reasons[0]}")
    if shipping[1:]:
        raise ConfigError(f"Several candidates may ship: {', '.join(shipping)}. Choose one with --model.")
    return shipping[0]


def _with_its_sources(project: Project, name: str) -> list[ModelSpec]:
    """Return a model and, for a tracker or a second stage, the models whose detections it takes."""
    model = project.model(name)
    if model.config.from_:
        return [model, *_with_its_sources(project, model.config.from_)]
    if model.config.path is None:
        raise ConfigError(
            f"`{name}` was judged on results that were made elsewhere, so there is no file to release. "
            "Judge the model's file, with a `runner` if it needs its device."
        )
    return [model]


def _copy_model(model: ModelSpec, folder: Path) -> None:
    for path, content in model.files.items():
        within = Path(os.path.relpath(path, model.file.parent))
        if within.parts[0] == os.pardir:  # a config file above the model, whose settings are written out
            continue
        (folder / within).parent.mkdir(parents=True, exist_ok=True)
        if hash_file(Path(shutil.copyfile(path, folder / within))) != content:
            raise ConfigError(f"{path} has changed since it was judged. Run `edgefirst-assets run` again.")
    (folder / "labels.txt").write_text("".join(f"{each}\n" for each in model.classes), "utf-8")


def _settings(model: ModelSpec) -> dict[str, Any]:
    """Return a model's table with every setting given, and without the runner and the accelerator."""
    given = model.config.model_dump(mode="json", by_alias=True, exclude_none=True)
    if model.config.path is None:
        return given
    table = {"path": f"models/{model.name}/{model.file.name}", "labels": list(model.classes)}
    own = {"label_offset": given.get("label_offset"), "threshold": given.get("threshold", model.threshold)}
    return {**table, **model.audit["settings"], **own}


def _without_none(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_none(each) for key, each in value.items() if each is not None}


def _config(project: Project, models: list[ModelSpec]) -> str:
    """Return a config with which `val` scores the released files as the verdict did."""
    scoring = project.config.model_dump(mode="json", include=_SCORING_KEYS, exclude_defaults=True)
    tables = {"": scoring | {"classes": project.vocabulary}}
    tables |= {f"\n[models.{model.name}]\n": _settings(model) for model in models}
    return "".join(
        heading + "".join(f"{key} = {toml_value(value)}\n" for key, value in _without_none(table).items())
        for heading, table in tables.items()
    ).lstrip()


def _manifest(project: Project, result: RunResult, name: str, models: list[ModelSpec]) -> dict[str, Any]:
    gate = next(each for each in result.validation.gates if each.candidate == name)
    described = {
        model.name: {
            **_settings(model),
            "input": model.settings
            and model.settings.input.model_dump(include={"name", "shape", "dtype", "scale", "zero_point"}),
            "layout": model.settings and model.settings.layout,
            **{key: model.audit.get(key) for key in ("sha256", "runtime", "board")},
        }
        for model in models
    }
    return {
        "format": FORMAT_VERSION,
        "candidate": name,
        "verdict": gate.verdict,
        "scope": gate.scope,
        "baseline": gate.baseline,
        "rules": [rule.name for rule in gate.rules],
        "run": result.run,
        "release": result.audit["release"],
        "git": _git_state(project.config_path.parent),
        "models": _without_none(described),
        "set": project.config.set,
        "sessions": {session: each.get("hashes") for session, each in result.audit["sessions"].items()},
    }


def _git_state(folder: Path) -> dict[str, Any] | None:
    """Return the project's commit and whether tracked files differ from it, or None outside a repository."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=_GIT_SECONDS).decode(
            errors="replace"
        )

    try:
        commit = git("rev-parse", "--verify", "HEAD").strip()
        return {"commit": commit, "modified": bool(git("status", "--porcelain", "--untracked-files=no"))}
    except (OSError, subprocess.SubprocessError):
        return None
