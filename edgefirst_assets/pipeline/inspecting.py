"""Describe a model that is given by its name in the config, or by its file."""

import re
import tempfile
from pathlib import Path

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.inspection import describe_model
from edgefirst_assets.models.spec import resolve_model
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.memo import Memo


def inspect_model(project: Project, name_or_path: str) -> tuple[str, bool]:
    """The description, and whether the file could be read. A configured file has its settings from there."""
    path = Path(name_or_path).absolute()
    configured = [
        (name, model)
        for name, model in project.config.models.items()
        if name_or_path == name or model.path == path
    ]
    name, model = (
        configured[0]
        if configured
        else (re.sub(r"\W", "_", path.stem, flags=re.ASCII), ModelConfig(path=path))
    )
    if not configured and not path.is_file():
        known = ", ".join(project.config.models) or "none"
        raise ModelError(f"{name_or_path} is neither a file nor a model of the config. Its models: {known}.")
    with tempfile.TemporaryDirectory() as scratch:  # looking at a model must not leave a store behind
        spec = resolve_model(name, model, Memo(Path(scratch)))
    return describe_model(spec), spec.imported or spec.declaration is not None
