"""What users' scripts rely on. A release may add to these, and may never take from them."""

import functools
import inspect
import operator

import polars as pl
import pytest
import typer

import edgefirst_assets
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.cli.app import ExitCode, app
from edgefirst_assets.config import Config, Gate, GeometryConfig, KeypointsConfig, ModelConfig, Rule
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.plugins import registered
from edgefirst_assets_tests.toy import MODEL

RECIPE_KEYS = "size fit window crop_fraction interpolation fill reduced_decode"
CONFIG_KEYS = {
    Config: "sessions store classes groups aliases columns frame_stride max_excluded settle_seconds "
    "ready_marker schedule workers caches models gate name set keypoints explorer_url cache_limit session "
    "corrections",
    GeometryConfig: RECIPE_KEYS,
    ModelConfig: f"{RECIPE_KEYS} path predictions labels label_offset decoder channels normalize nms nms_iou "
    "score_floor max_detections multi_label threshold providers delegate text_format first_frame first_class "
    "keypoint_shape sparse timeout_seconds runner threads source from_ options tiles tracker quantize "
    "convert head inputs trial_frames delegate_options load_timeout_seconds",
    KeypointsConfig: "names sigmas skeleton",
    Gate: "candidate baseline independent_frames rules sequential require_labels scope unit",
    Rule: "metric min max max_drop where with_interval min_objects",
    ReaderSettings: "format label_files names_file columns group unlabelled_images ignore_index frame_stride "
    "camera_topic pixel_range class_level ignore_files ignore_fields raw_frames",
}
COMMANDS = {
    "init": "",
    "run": "--set",
    "demo": "--ui --port",
    "ui": "--port --explorer-port",
    "explore": "--port",
    "status": "--set --json",
    "inspect": "--find-settings --labels --json",
    "diagnose": "--json",
    "prune": "--yes -y --dry-run --keep-history --json",
    "errors": "--model --label --outcome --cause --session --task --run --zone --csv --json",
    "history": "--json",
    "thresholds": "--model --min-precision --min-recall --json",
    "profiles": "--model --csv --json",
    "suspects": "--kind --session --csv --json --all --accept --dismiss --send",
    "pick": "--count --random --seed --session --model --prelabels",
    "import-labels": "--format --background",
    "compare": "--json",
    "recalibrate": "",
    "freeze": "--session --force",
    "val": "--labels --setting --out --json",
    "export dataset": "--session --format",
    "export model": "",
    "export release": "--model --set",
    "export calibration": "--model --count --images --session",
    "export validator-cache": "--model --validator --session",
}
NAMES = (
    "open_cache Cache Sample NO_CLASS Transform TensorSettings MeanStd collate collate_torch Chain Step "
    "SampleTransform CropResize Keep Normalize Rename ToDevice ToNumpy EdgeFirstError build_definitions "
    "open_results history evaluate Results run Evaluator __version__ BoardError BucketError ConfigError "
    "DiskError MissingExtraError ModelError NewerFormatError PluginError SessionChangedError SessionError "
    "StoreError UnknownMetricError"
)
ARGUMENTS = {
    "open_cache": "path sessions groups classes label_offset add_unlisted verify stored_as unlabelled",
    "build_definitions": "config_path",
    "open_results": "project run",
    "history": "project",
    "evaluate": "truth predictions threshold labels classes aliases keypoints",
}
RESULTS_ATTRIBUTES = "verdict verdicts reasons warnings notes metrics models id document report"
RESULTS_METHODS = {
    "objects": "model task label outcome cause session",
    "changes": "candidate baseline task label cause session",
    "tracks": "model label session",
    "thresholds": "model min_precision min_recall",
    "profiles": "model",
    "suspects": "kind session all",
    "sessions": "model",
}
COCO = "ap ap50 ap75 ap_small ap_medium ap_large ar1 ar10 ar100 ar_small ar_medium ar_large"
AT_THRESHOLD = "precision recall f1 false_alarms_per_frame best_f1 best_f1_threshold"
METRIC_NAMES = {
    **dict.fromkeys(("box", "mask", "obb"), f"{COCO} {AT_THRESHOLD}"),
    "pose": f"ap ap50 ap75 ap_medium ap_large ar ar50 ar75 ar_medium ar_large {AT_THRESHOLD}",
    "keypoint": "recall error error_pixels",
    "track": "hota deta detre detpr assa assre asspr loca mota idf1 id_switches objects_found "
    "frames_to_first_detection",
    "semantic": "miou pixel_accuracy",
    "class": "top1 top5",
    "validator": "map50 map tp fn classification_fp localization_fp accuracy",
    "agreement": "f1",
    "flicker": "rate",
    "latency": "p50 p95 p99",
    "model": "megabytes",
    "count": "mae bias crossing_error",
}
OBJECT_COLUMNS = (
    "session name frame label outcome cause predicted_label score iou box size count index group degradation"
)
PROFILE_COLUMNS = (
    "session frames labelled drifted reasons brightness contrast saturation warmth sharpness black frozen "
    "repeated model detections_per_frame mean_score agreement.f1 flicker.rate classes"
)
SUSPECT_COLUMNS = "session name frame kind label suggested score box suggested_box"
STORED_COLUMNS = {
    "annotations/a": "name frame object_id label label_index group box2d polygon mask size ignore iscrowd "
    "exclude degradation session kind file content orientation image_id difficult box_pixels area rle "
    "whole_box corners rotation keypoints keypoint_names keypoint_area track_boxes checked_classes "
    "pixel_range",
    "findings/a": "session file line severity code cause remedy",
    "predictions/toy/a": "name frame label label_index box2d box2d_score mask mask_score size timing session "
    "kind pixels score box_pixels rle object_id corners keypoints",
    "session_profile/a": "name frame moment brightness contrast saturation warmth sharpness black frozen "
    "repeated picture thumbnail detections_toy doubt_toy",
    "outputs/drift": PROFILE_COLUMNS,
    "outputs/label_suspects": SUSPECT_COLUMNS,
    "validation_metrics/metrics": "model slice metric value",
}
RESULT_KEYS = {
    (): "format complete incomplete warnings run gate evidence sessions models advisory drift suspects "
    "profiles audit",
    ("gate",): "verdict reasons rules candidate baseline sequential lost_count gained_count",
    ("gate", "rules", 0): "name metric slice min max max_drop outcome reason value frames comparison objects "
    "low high unit units with_interval where baseline_value",
    ("gate", "rules", 0, "comparison"): "candidate baseline difference low high more_sessions",
    ("evidence",): "line sessions frames explained unexplained",
    ("sessions", "a"): "state reason frames excluded other_groups attributes",
    ("models", "toy"): "frames threshold tasks metrics latency_ms device megabytes errors warnings slices",
    ("audit",): "release settings models sessions",
}


def lacking(names, present):
    return set(names.split()) - set(present)


@pytest.mark.parametrize("table", CONFIG_KEYS)
def test_config_keys(table):
    assert set(CONFIG_KEYS[table].split()) <= table.model_fields.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert not lacking(
        f"{COMMANDS[name]} --config", (option for each in command.params for option in each.opts)
    )


def test_exit_codes():
    codes = ExitCode.SHIP, ExitCode.BLOCK, ExitCode.BAD_CALL, ExitCode.INCONCLUSIVE, ExitCode.CRASH
    assert codes == (0, 1, 2, 3, 4)


@pytest.mark.parametrize("name", NAMES.split())
def test_python_names(name):
    value = getattr(edgefirst_assets, name)
    assert value is not None
    if name in ARGUMENTS:
        assert set(ARGUMENTS[name].split()) <= inspect.signature(value).parameters.keys()


@pytest.mark.parametrize("name", RESULTS_METHODS)
def test_methods_of_results(name):
    parameters = inspect.signature(getattr(edgefirst_assets.Results, name)).parameters
    assert not lacking(RESULTS_METHODS[name], parameters)


def test_the_columns_and_keys_of_a_new_result(toy, no_report):
    gate = '[gate]\ncandidate = "toy"\nbaseline = "old"\nrules = [{ metric = "box.ap", max_drop = 0.1 }]'
    toy.configure(models=f"{MODEL}{MODEL.replace('models.toy', 'models.old')}threshold = 0.5\n{gate}")
    for name in "abc":
        toy.add_session(name)
    document, results = toy.run_steps(), edgefirst_assets.open_results(toy.folder)
    assert not lacking(RESULTS_ATTRIBUTES, dir(results))
    for path, keys in RESULT_KEYS.items():
        assert not lacking(keys, functools.reduce(operator.getitem, path, document)), path
    for name, columns in STORED_COLUMNS.items():
        assert not lacking(columns, pl.read_ipc(toy.store / f"{name}.arrow").columns), name
    tables = {
        OBJECT_COLUMNS: results.objects(),
        f"{OBJECT_COLUMNS} change baseline_cause baseline_score": results.changes(),
        PROFILE_COLUMNS: results.profiles(),
        SUSPECT_COLUMNS: results.suspects(),
        "label objects threshold precision recall f1 reached": results.thresholds().classes,
        "id time verdict candidate baseline hashes set complete sessions frames report": (
            edgefirst_assets.history(toy.folder)
        ),
    }
    for columns, table in tables.items():
        assert not lacking(columns, table.columns)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("formats", "caffe coco csv cvat darknet dota edgefirst folders label_studio labelme masks mot voc"),
        ("formats", "bdd100k cityscapes edge_impulse hugging_face kitti"),
        ("decoders", "classifier detr efficient_nms end2end end2end_obb end2end_pose rfdetr rtdetr semantic"),
        ("decoders", "anchors ssd table yolo yolo_obb yolo_pose yolov5 yolox"),
        ("tasks", "box class crossing keypoint mask obb pickup pose semantic track"),
    ],
)
def test_names_that_settings_take(kind, names):
    assert not lacking(names, registered(kind))


def test_metric_names():
    assert {f"{task}.{name}" for task, names in METRIC_NAMES.items() for name in names.split()} <= set(
        all_metrics()
    )


def test_dagster_names(toy):
    definitions = edgefirst_assets.build_definitions(toy.config)
    graph = definitions.resolve_asset_graph()
    assert {key.to_user_string() for key in graph.asset_check_keys} >= {
        *("annotations:usable_frames", "annotations:clean_labels"),
        *("validation_metrics:complete", "validation_metrics:gate", "drift:no_drift"),
    }
    assert not lacking(
        "raw_sessions annotations lmdb_cache_letterbox_64x64 predictions_toy session_metrics_toy "
        "session_profile synced_sessions drift label_suspects validation_metrics",
        (key.to_user_string() for key in graph.get_all_asset_keys()),
    )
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
