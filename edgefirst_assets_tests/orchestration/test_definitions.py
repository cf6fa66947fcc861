import subprocess
import sys

import dagster as dg
import polars as pl
import pytest

from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets_tests.toy import MODEL

FIXED = {"session_profile", "drift", "raw_sessions", "synced_sessions", "annotations", "validation_metrics"}
MODEL_ASSETS = {"label_suspects", "predictions_toy", "session_metrics_toy"}


@pytest.mark.parametrize(
    ("settings", "models", "expected"),
    [
        ("", "", {"lmdb_cache_letterbox_640x640"}),
        ("", MODEL, {"lmdb_cache_letterbox_64x64", *MODEL_ASSETS}),
        ('caches = [{ size = [320, 240], fit = "resize" }]', "", {"lmdb_cache_resize_320x240"}),
        ("", '[models.toy]\npredictions = "device"', MODEL_ASSETS),
        ("", '[models.toy]\npath = "absent.onnx"', MODEL_ASSETS),
    ],
)
def test_the_config_decides_the_assets(toy, settings, models, expected):
    toy.configure(settings, models)
    definitions = build_definitions(toy.config)
    dg.Definitions.validate_loadable(definitions)
    assert {key.to_user_string() for key in definitions.resolve_all_asset_keys()} == FIXED | expected


def test_a_teams_own_assets_can_be_merged_in_and_load_ours(toy):
    seen = {}

    @dg.asset
    def downstream(annotations: pl.DataFrame, lmdb_cache_letterbox_64x64) -> None:
        seen.update(sessions=set(annotations["session"]), samples=len(lmdb_cache_letterbox_64x64))

    toy.add_session("a")
    toy.add_session("b", frames=3)
    toy.run_steps()
    merged = dg.Definitions.merge(dg.Definitions(assets=[downstream]), build_definitions(toy.config))
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("sessions", ["a", "b", "never built"])
    job = merged.resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=instance, asset_selection=[downstream.key])
    assert seen == {"sessions": {"a", "b"}, "samples": 5}


def test_loading_and_planning_import_no_array_library_or_runtime(toy):
    toy.configure(models=MODEL + '[gate]\ncandidate = "toy"\nrules = [{ metric = "box.ap", min = 0.5 }]')
    toy.add_session("a")
    toy.run_steps()
    program = (
        "import sys, edgefirst_assets; assert 'dagster' not in sys.modules\n"
        "import edgefirst_assets.definitions, edgefirst_assets.pipeline as p, pathlib\n"
        "project = p.project.Project(pathlib.Path('edgefirst-assets.toml'))\n"
        "p.planning.get_status(project, wait_to_settle=False)\n"
        "print(*{'numpy', 'polars', 'pyarrow', 'cv2', 'onnxruntime', 'matplotlib'} & sys.modules.keys())"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", program], cwd=toy.folder) for _ in range(2)]
    assert outputs[-1].strip() == b""


def test_a_run_with_nothing_to_do_imports_no_array_library(toy):
    toy.add_session("a")
    toy.run_steps()
    program = (
        "import sys, pathlib\n"
        "from edgefirst_assets.pipeline import invalidation, project, run\n"
        "path = pathlib.Path('edgefirst-assets.toml').absolute()\n"
        "with invalidation.stashing_results(path):\n"
        "    assert run.run_project(project.Project(path)).conclusion.label == 'no gate'\n"
        "print(*{'numpy', 'polars', 'pyarrow'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=toy.folder).strip() == b""
