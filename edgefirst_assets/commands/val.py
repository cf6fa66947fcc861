"""Score one model on one folder: the pipeline's own steps, in this process, on a temporary store."""

import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.buckets.paths import Place, real_place
from edgefirst_assets.captures.discovery.sessions import session_at
from edgefirst_assets.captures.filenames import holds_labels, link_as
from edgefirst_assets.config import CONFIG_NAME, Config, ModelConfig, config_from, load_config
from edgefirst_assets.errors import ConfigError, ModelError
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.outputs import Input, check_output
from edgefirst_assets.pipeline.project import Project, model_name_for
from edgefirst_assets.pipeline.run import RunOptions, run_project
from edgefirst_assets.pipeline.steps.annotations_builder import read_findings
from edgefirst_assets.schema.columns import FINDINGS
from edgefirst_assets.storage.store import publish_bytes

_OUTPUT_FILES = ("metrics.json", "report.html")


def validate_folder(
    model: str, data: Path, settings: dict[str, Any], config_path: Path | None, out: Path | None
) -> tuple[pl.DataFrame, Conclusion]:
    """Score the model, and return the folder's findings and the conclusion.

    A config, if given, supplies classes, aliases, groups and named models. `settings` takes the keys of a
    model's table in the config.
    """
    source = session_at(data.expanduser().resolve())
    with tempfile.TemporaryDirectory(prefix="edgefirst-val-") as scratch:
        folder, base = Path(scratch), load_config(config_path) if config_path else Config()
        own: dict[str, Any] = {
            "sessions": source.path,
            "store": folder / "store",
            "corrections": base.corrections if _is_among(source.path, base, config_path) else folder / "none",
            "set": None,
            "gate": None,
            "caches": (),
        }
        own["models"] = _model(model, settings, base, config_path, folder / "results" / source.name)
        if out is not None:
            inputs = [(source.path, "the data"), (Path(model), "the model")]
            inputs += [(used.labels, "a list of classes") for used in own["models"].values()]
            _check_out(out, config_path, [each for each in inputs if isinstance(each[0], Path)])
        project = Project(folder / CONFIG_NAME, base.model_copy(update=own))
        project.sessions, project.loose_files, project.orphaned_corrections = {source.name: source}, [], []
        project.recipes = {}  # nothing would read a cache again, so frames go straight to the model
        project.has_advisory_steps = out is not None  # only the report shows them
        for each in project.models.values():
            if each.error:
                raise ModelError(f"{each.error}\nWith `val`, give model settings as --setting KEY=VALUE.")
        run = run_project(project, options=RunOptions(report=out is not None))
        statuses, conclusion = run.statuses, run.conclusion
        assert conclusion is not None
        if not (conclusion.incomplete or any(conclusion.headlines.values())):
            problem = f"Nothing in {data} could be scored. Check that it has labels for this model's task."
            conclusion = replace(conclusion, incomplete=[problem])
        if out is not None:
            for name in _OUTPUT_FILES:
                publish_bytes(out / name, (project.store.validation / name).read_bytes())
        findings = statuses[source.name].findings
        return read_findings(findings) if findings else FINDINGS.to_frame(), conclusion


def _is_among(data: Place, config: Config, config_path: Path | None) -> bool:
    """Return whether `data` is one of a project's sessions, whose corrections then apply."""
    return config_path is not None and real_place(data) == real_place(config.sessions / data.name)


def _check_out(out: Path, config_path: Path | None, inputs: list[Input]) -> None:
    """Check and create the output folder. It may hold other files, but only our own are overwritten."""
    check_output(out, config_path, is_replaceable=Path.is_dir, kind="a folder", inputs=inputs)
    for name in _OUTPUT_FILES:
        check_output(
            out / name,
            config_path,
            is_replaceable=_is_our_result,
            kind="a result that edgefirst-assets wrote",
            inputs=inputs,
        )
    out.mkdir(parents=True, exist_ok=True)  # if this fails, it should fail before the work


def _is_our_result(path: Path) -> bool:
    marks = (b"edgefirst-assets-format", b"<!-- edgefirst-assets format", b'\n "audit": {')
    return path.is_file() and any(map(path.read_bytes().__contains__, marks))


def parse_settings(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs, where each value is TOML or a bare word."""
    settings = {}
    for key, sign, value in (pair.partition("=") for pair in pairs):
        if not sign:
            raise ConfigError(f"The setting `{key}` has no value. Write it as {key}=VALUE.")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = value.strip()
    return settings


def _model(
    model: str, settings: dict[str, Any], base: Config, config_path: Path | None, results: Path
) -> dict[str, ModelConfig]:
    def table_of(name: str) -> dict[str, Any]:
        if not (config_path and base.models[name].made_suffix):
            return base.models[name].given()
        # Take the project's file. Making it again would calibrate on the folder that is to be scored.
        made = Project(config_path, base).model(name)
        made.check_usable()
        return made.config.given()

    path = Path(model).expanduser().absolute()
    name = model_name_for(path)
    if model in base.models:
        name, table = model, table_of(model)
    elif not path.exists():
        raise ConfigError(f"{path} does not exist. Name a model file or a file of predictions.")
    elif path.is_dir() or holds_labels(path.name):
        results.parent.mkdir()
        link_as(results, path)
        table = {"predictions": results.parent}
    else:
        table = {"path": path}
    tables = {name: table | settings}
    while parent := table.get("from"):
        table = tables[parent] = table_of(parent)
    return config_from({"models": tables}, Path.cwd(), "--setting").models
