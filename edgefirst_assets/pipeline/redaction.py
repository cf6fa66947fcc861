"""Keeping this machine's paths out of the files that get published."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from edgefirst_assets.config import Config, load_config
from edgefirst_assets.errors import ConfigError


def path_shortener(config_path: Path, config: Config | None = None) -> Callable[[str], str]:
    """Return a function that makes the paths in a message relative to the config's folder.

    An input outside that folder goes by its own name.
    """
    with contextlib.suppress(ConfigError):  # the message may be about that very mistake
        config = config or load_config(config_path)
    home = config_path.absolute().parent
    named = [config.sessions, config.store, config.classes] if config else []
    for model in config.models.values() if config else ():
        named += [model.path, model.predictions, model.labels]
    outside = [each.parent for each in named if isinstance(each, Path) and not each.is_relative_to(home)]
    folders = [home, *outside, Path.cwd(), Path.home(), Path(tempfile.gettempdir()), Path(sys.prefix)]
    known = {spelling(each).rstrip(os.sep) for each in folders for spelling in (str, os.path.realpath)}
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    # A folder that is the root matches any path's first slash, so a path must start a word.
    pattern = re.compile(rf"(?<![^\s`'\"(=])(?:{longest_first}){re.escape(os.sep)}(?=\S)")
    return lambda text: pattern.sub("", text)
