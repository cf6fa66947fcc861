"""Print pip constraints that hold each dependency of a user's install to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [each for name, group in project["optional-dependencies"].items() if name != "dev" for each in group]
for requirement in [*project["dependencies"], *extras]:
    bounded = re.match(r"([\w-]+)>=([\d.]+)", requirement)
    if bounded is None:
        raise SystemExit(f"{requirement} has no lower bound. Give it one in pyproject.toml.")
    print(f"{bounded[1]}=={bounded[2]}")
