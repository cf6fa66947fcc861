"""What users' scripts rely on. A release may add to these, and may never take from them."""

import inspect

import pytest
import typer

import edgefirst_assets
from edgefirst_assets.cli.commands import ExitCode, app
from edgefirst_assets.config import Config, Gate, GeometryConfig, ModelConfig, Rule
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.metrics.tasks.registry import all_metrics

RECIPE_KEYS = "size fit window crop_fraction interpolation fill reduced_decode"
CONFIG_KEYS = {
    Config: "sessions store classes groups aliases columns frame_stride max_excluded settle_seconds "
    "ready_marker schedule workers caches models gate",
    GeometryConfig: RECIPE_KEYS,
    ModelConfig: f"{RECIPE_KEYS} path predictions labels label_offset decoder channels normalize nms nms_iou "
    "score_floor max_detections multi_label threshold providers delegate text_format",
    Gate: "candidate baseline independent_frames rules",
    Rule: "metric min max max_drop where",
}
COMMANDS = {
    "init": "",
    "run": "",
    "demo": "--ui --port",
    "ui": "--port",
    "status": "",
    "inspect": "",
    "prune": "--yes --dry-run",
    "errors": "--model --label --outcome --session --csv --json",
    "history": "--json",
    "thresholds": "--model --min-precision --min-recall",
    "freeze": "--session",
    "val": "--labels --out",
    "export dataset": "--session",
    "export validator-cache": "--model --validator --session",
}
NAMES = (
    "open_cache Cache Sample NO_CLASS Transform TensorSettings MeanStd collate collate_torch Chain Step "
    "CropResize Keep Normalize Rename ToDevice ToNumpy EdgeFirstError build_definitions "
    "open_results history evaluate"
)
ARGUMENTS = {"open_cache": "path sessions groups", "build_definitions": "config_path"}
COCO = "ap ap50 ap75 ap_small ap_medium ap_large ar1 ar10 ar100 ar_small ar_medium ar_large"
METRIC_NAMES = {
    "box": f"{COCO} precision recall f1 false_alarms_per_frame best_f1 best_f1_threshold",
    "mask": COCO,
    "semantic": "miou pixel_accuracy",
    "class": "top1 top5",
    "validator": "map50 map tp fn classification_fp localization_fp accuracy",
}


@pytest.mark.parametrize("table", CONFIG_KEYS)
def test_config_keys(table):
    assert set(CONFIG_KEYS[table].split()) <= table.model_fields.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert set(COMMANDS[name].split()) <= {
        option for parameter in command.params for option in parameter.opts
    }


def test_exit_codes():
    codes = ExitCode.SHIP, ExitCode.BLOCK, ExitCode.BAD_CALL, ExitCode.INCONCLUSIVE, ExitCode.CRASH
    assert codes == (0, 1, 2, 3, 4)


@pytest.mark.parametrize("name", NAMES.split())
def test_python_names(name):
    value = getattr(edgefirst_assets, name)
    assert value is not None
    if name in ARGUMENTS:
        assert set(ARGUMENTS[name].split()) <= inspect.signature(value).parameters.keys()


def test_metric_names():
    assert {f"{task}.{name}" for task, names in METRIC_NAMES.items() for name in names.split()} <= set(
        all_metrics()
    )


def test_dagster_names(toy):
    definitions = edgefirst_assets.build_definitions(toy.config)
    graph = definitions.resolve_asset_graph()
    assert {key.to_user_string() for key in graph.asset_check_keys} >= {
        *("annotations:usable_frames", "annotations:clean_labels"),
        *("validation_metrics:complete", "validation_metrics:gate"),
    }
    named = [*definitions.jobs, *definitions.sensors, *definitions.schedules]
    assert {each.name for each in named} >= {
        "process_session",
        "validate_sessions",
        "capture_sensor",
        "catch_up_schedule",
    }
    assert definitions.resources.keys() >= {"edgefirst", "arrow_io_manager", "lmdb_io_manager"}


def test_recipe_names_which_are_part_of_asset_keys():
    assert Recipe().name == "letterbox_640x640"
    assert Recipe(320, 240, "pad", window=(1, 2, 30, 40), fill=0).name == "pad_320x240_7f0fc8eb"
