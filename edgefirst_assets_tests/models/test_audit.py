"""The audit record names what is really loaded."""

import hashlib
import sys

from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets_tests.models.graphs import resolve
from edgefirst_assets_tests.models.litert_toy import write_litert_detector


def test_a_build_that_is_installed_over_the_plain_one_is_recorded(toy, tmp_path, monkeypatch):
    import onnxruntime

    runtime = runtime_for(toy.folder / "toy.onnx")
    assert runtime.release == f"onnxruntime {onnxruntime.__version__}"
    (package := tmp_path / "site/onnxruntime/capi").mkdir(parents=True)
    (package.parent / "__init__.py").write_text('__version__ = "9.1.0"\n')
    (package / "build_and_package_info.py").write_text("package_name = 'onnxruntime-gpu'\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "onnxruntime")
    assert runtime.release == "onnxruntime-gpu 9.1.0"


def test_a_delegate_that_is_given_by_bare_name_is_hashed(tmp_path, monkeypatch):
    write_litert_detector(model := tmp_path / "toy.tflite", "int8")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    specs = []
    for content in (b"one release", b"the next"):
        (tmp_path / "libnpu.so").write_bytes(content)
        specs.append(resolve(model, delegate="libnpu.so", decoder="yolo", labels=["cat", "dog"]))
        assert specs[-1].audit["delegate_sha256"] == hashlib.sha256(content).hexdigest()
    assert specs[0].inputs != specs[1].inputs
