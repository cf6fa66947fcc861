"""Describe a model that is given by its name in the config, or by its file."""

import re
import tempfile
from pathlib import Path

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.memo import Memo
from edgefirst_assets.models.inspection import describe_model
from edgefirst_assets.pipeline.project import Project


def inspect_model(project: Project, name_or_path: str) -> str:
    """A file that the config names is described with the settings that it has there."""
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
    with tempfile.TemporaryDirectory() as scratch:  # looking at a model must not leave a store behind
        return describe_model(model, Memo(Path(scratch)), name)
