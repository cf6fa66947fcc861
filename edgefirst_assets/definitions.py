"""The code location: `dagster dev`, or `dagster asset materialize -m edgefirst_assets.definitions`."""

import dagster as dg

from edgefirst_assets.orchestration.graph import build_definitions

defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
