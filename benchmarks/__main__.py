"""Measure the targets. Needs the reference data and `scripts/install_interop.sh --peers`."""

import argparse
import platform
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.advisory_cost import advisory
from benchmarks.against_profiler import profiler
from benchmarks.archive import archive, large_archive
from benchmarks.bucket import bucket
from benchmarks.caching import caching
from benchmarks.diagnosis import diagnosis
from benchmarks.first_run import CASES, first_run, memory, splitting
from benchmarks.label_mistakes import suspects
from benchmarks.limits import crowds, refusals
from benchmarks.measuring import SHARED
from benchmarks.quantizing import MODELS, quantizing
from benchmarks.stepping import stepping
from benchmarks.tiling import tiling
from benchmarks.tiny_sessions import new_instance, restored, tiny
from benchmarks.unlabelled import drift, picking
from benchmarks.without_a_project import val
from edgefirst_assets.concurrency.threads import core_count

PARTS = {
    **{name: partial(first_run, case) for name, case in CASES.items()},
    **{f"quantize-{name}": partial(quantizing, name) for name in MODELS},
    **{
        part.__name__: part
        for part in (
            profiler,
            tiling,
            splitting,
            memory,
            caching,
            archive,
            large_archive,
            tiny,
            restored,
            new_instance,
            bucket,
            val,
            advisory,
            drift,
            picking,
            suspects,
            diagnosis,
            crowds,
            refusals,
            stepping,
        )
    },
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this folder, and leave the files")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - PARTS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")
if not (SHARED / "models").is_dir():
    parser.error(f"the reference data and models are not in {SHARED}. Set EDGEFIRST_ASSETS_SHARED.")
for name in arguments.parts or PARTS:
    if arguments.keep and name != large_archive.__name__ and (arguments.keep / name).exists():
        parser.error(f"{arguments.keep / name} holds an earlier run. Remove it, or keep another folder.")

print(f"{core_count()} cores, Python {platform.python_version()}, medians of {arguments.repeats}")
for name in arguments.parts or PARTS:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep.absolute() / name if arguments.keep else Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        PARTS[name](folder, arguments.repeats)
