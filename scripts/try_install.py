"""Use the install that runs this script, in an empty folder. `check_install.sh` calls it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

STOCK = (
    "dagster asset materialize -m edgefirst_assets.definitions --select synced_sessions,validation_metrics"
)


def call(command: str, folder: Path | str, *, code: int = 0, says: str = "") -> str:
    done = subprocess.run(
        command.split(), cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600
    )
    if done.returncode != code or says not in done.stdout or "Traceback" in done.stdout:
        raise SystemExit(f"`{command}` should exit {code} and say {says!r}:\n{done.stdout}")
    return done.stdout


def project(name: str, config: str = "") -> Path:
    (folder := Path(name) / "sessions").mkdir(parents=True)
    (folder.parent / "edgefirst-assets.toml").write_text(config)
    return folder.parent


def demo() -> None:
    printed = call("edgefirst-assets demo demo", ".", says="SHIP")
    assert not re.search(r"\wWarning", printed), printed
    call("edgefirst-assets --help", "demo", says="Find the cause:")
    call("edgefirst-assets errors", "demo", says="false_alarm")
    shutil.rmtree("demo/store/validation_metrics")
    call(STOCK, "demo")
    assert (
        json.loads(Path("demo/store/validation_metrics/metrics.json").read_text())["gate"]["verdict"]
        == "ship"
    )


def explorer() -> None:
    command = ["edgefirst-assets", "explore", "--port", "0"]
    with subprocess.Popen(command, cwd="demo", text=True, stdout=subprocess.PIPE) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            pages = {
                "/": b"may ship",
                "/objects": b"data:image/",
                "/style.css": b"{",
                "/explorer.js": b"const",
            }
            for path, content in pages.items():
                assert content in build_opener(ProxyHandler({})).open(address + path, timeout=60).read(), path
        finally:
            server.terminate()


def missing_extras() -> None:
    folder = project("plain")
    (folder / "model.tflite").write_bytes(b"\x1c\0\0\0TFL3")
    call("edgefirst-assets inspect model.tflite", folder, code=2, says="pip install '.[tflite]'")
    (folder / "sessions/drive.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    call("edgefirst-assets run", folder, code=3, says="pip install '.[video]'")
    bucket = project("bucket", 'sessions = "s3://footage/captures"')
    call("edgefirst-assets status", bucket, code=2, says="pip install '.[s3]'")


def extras() -> None:
    import av
    import numpy as np

    sys.path.append(str(Path(__file__).parents[1]))  # last, so that the installed package is the one in use
    from edgefirst_assets_tests.models.litert_toy import write_litert_detector

    folder = project("extras", '[models.m]\npath = "m.tflite"\ndecoder = "yolo"\nlabels = ["cat", "dog"]')
    write_litert_detector(folder / "m.tflite", "int8")
    with av.open(str(folder / "sessions/drive.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=64, height=64)
        for level in (50, 100, 150):
            video.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), level, np.uint8), "rgb24"))
            )
        video.mux(stream.encode())
    call("edgefirst-assets run", folder, says="3 frames decoded, 3 inferred")


for check in {"plain": (demo, explorer, missing_extras), "extras": (extras,)}[sys.argv[1]]:
    check()
