"""A first run from an S3 server on loopback, which shares the cores, against one from disk."""

from pathlib import Path

from benchmarks.first_run import CASES
from benchmarks.measuring import from_empty_store, in_turn, judge
from benchmarks.workloads import write_photo_sessions
from edgefirst_assets_tests.buckets.server import Mirror, Server

FRAMES = 1000


def bucket(scratch: Path, repeats: int) -> None:
    disk, remote, data = (scratch / name for name in ("disk", "bucket", "server"))
    write_photo_sessions(disk, FRAMES, 1)
    remote.mkdir()
    data.mkdir()
    with Server(data).serving() as server:
        mirror = Mirror(server, disk / "sessions")
        mirror.sync()
        for name in ("yolov8n-224", "yolov8n-640"):
            print(f"  {name}:")
            CASES[name].configure(disk)
            config = (disk / "edgefirst-assets.toml").read_text()
            (remote / "edgefirst-assets.toml").write_text(f'sessions = "{mirror.url}"\n{config}')
            times = in_turn(
                {each.name: lambda each=each: from_empty_store(each) for each in (disk, remote)}, repeats
            )
            judge("bucket over disk", times["bucket"].seconds / times["disk"].seconds, at_most=1.25)
