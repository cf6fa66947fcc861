"""The README's and the manual's examples work, and their links lead somewhere."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import dagster as dg
import pytest
import typer
import yaml

from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.cli.app import app
from edgefirst_assets.config import Config, Gate, GeometryConfig, ModelConfig, Rule
from edgefirst_assets.metrics.gate.rule_checks import check_gate
from edgefirst_assets_tests.toy import STOCK_COMMAND

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    lines += [
        span
        for page in PAGES
        for span in re.findall(r"`((?:edgefirst-assets|make) [^`\n]+)`", page.read_text())
    ]
    workflow = yaml.safe_load(blocks(ROOT / "docs/guides/automation.md", "yaml")[0])
    lines += [step["run"] for step in workflow["jobs"]["validate"]["steps"] if "run" in step]
    return [words for line in lines if (words := shlex.split(line.rstrip("\\"), comments=True))]


@pytest.mark.parametrize("text", [block for page in PAGES for block in blocks(page, "toml")])
def test_config_examples_are_valid(text):
    table = tomllib.loads(text)
    if "session.toml" in text.splitlines()[0]:
        ReaderSettings.model_validate({key: table[key] for key in table.keys() & ReaderSettings.model_fields})
        return
    for model in table.get("models", {}).values():
        if model.get("decoder") == "nanodet":  # plugins/ installs that plugin, and runs this example
            del model["decoder"]
    # An example of a gate may leave its models to the reader.
    named = [table["gate"].get(role) for role in ("candidate", "baseline")] if "gate" in table else []
    models = {name: {"path": "m.onnx"} for name in named if name} | table.get("models", {})
    config = Config.model_validate(table | {"models": models})
    if config.gate:
        check_gate(config.gate)


def test_our_commands_exist_with_the_options_shown():
    shown = [words[1:] for words in commands() if words[0] == "edgefirst-assets"]
    assert len(shown) > 10
    for words in shown:
        command = typer.main.get_command(app)
        while words and words != ["--help"] and hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        options = {
            option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= {*options, "--help"}


def test_make_targets_exist_and_the_stock_command_is_the_tested_one():
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert {words[1] for words in commands() if words[0] == "make"} <= targets
    materialize = {tuple(words) for words in commands() if words[:3] == STOCK_COMMAND[:3]}
    assert materialize == {tuple(STOCK_COMMAND)}


def test_the_config_page_names_every_key():
    page = (ROOT / "docs/reference/config.md").read_text()
    keys = {
        field.alias or key
        for table in (Config, GeometryConfig, ModelConfig, Gate, Rule)
        for key, field in table.model_fields.items()
    }
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_the_example_of_a_teams_own_project_runs(toy, monkeypatch, no_report):
    toy.add_session("a")
    toy.run_steps()
    monkeypatch.chdir(toy.folder)
    Path("own.py").write_text(blocks(ROOT / "docs/guides/automation.md", "python")[0])
    job = runpy.run_path("own.py")["defs"].resolve_implicit_global_asset_job_def()
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("sessions", ["a"])
    result = job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey("label_counts")])
    assert result.output_for_node("label_counts") == {"cat": 2, "dog": 2}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
