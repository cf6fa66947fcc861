"""Finding and reading the config file, with errors that say what to change."""

import contextlib
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edgefirst_assets.config.tables import Config
from edgefirst_assets.errors import ConfigError, without_credentials
from edgefirst_assets.text.decoding import decode_text
from edgefirst_assets.text.wording import near_miss

CONFIG_NAME = "edgefirst-assets.toml"
CONFIG_VARIABLE = "EDGEFIRST_ASSETS_CONFIG"
EXPLORER_VARIABLE = "EDGEFIRST_ASSETS_EXPLORER_URL"
SET_VARIABLE = "EDGEFIRST_ASSETS_SET"


def find_config() -> Path:
    """Return the config's path. The file need not exist, unless the environment variable names it."""
    named = os.environ.get(CONFIG_VARIABLE)
    if named and not Path(named).is_file():
        raise ConfigError(f"{CONFIG_VARIABLE} names {named}, which is not a file. Correct or unset it.")
    return Path(named or CONFIG_NAME).absolute()


def config_at(place: Path | None) -> Path:
    """Return a command's config path. An explicit one must exist, or a typo would mean "no gate"."""
    path = find_config() if place is None else config_in(place)
    if place is not None and not path.is_file():
        raise ConfigError(f"{path} does not exist. Name a project's config file, or its folder.")
    return path


def config_in(place: Path | str) -> Path:
    """Return the config's path, given the file itself or its folder."""
    path = Path(os.path.expanduser(place)).absolute()  # noqa: PTH111 (Path's raises for an unknown ~user)
    if not path.exists():
        raise ConfigError(f"{path} does not exist. Name a project's config file, or its folder.")
    return path / CONFIG_NAME if path.is_dir() else path


def load_config(path: Path) -> Config:
    """Read a config file. If it does not exist, use the defaults, with paths relative to its folder."""
    if meant := misnamed_config(path):
        raise ConfigError(
            f"{meant} is not read, because the config must be named {path.name}. "
            f"Rename it, or name it in {CONFIG_VARIABLE}."
        )
    try:
        table = tomllib.loads(decode_text(path.read_bytes())) if path.exists() else {}
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Make it a readable file.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    overrides = {"set": os.environ.get(SET_VARIABLE), "explorer_url": os.environ.get(EXPLORER_VARIABLE)}
    table |= {key: value for key, value in overrides.items() if value}
    return config_from(table, path.absolute().parent, str(path))


def config_from(table: dict[str, Any], folder: Path, origin: str) -> Config:
    """Validate a parsed config. Paths are relative to `folder`, and errors name `origin`."""
    try:
        return Config.model_validate(table, context={"folder": folder, "top_level_keys": Config.model_fields})
    except ValidationError as error:
        raise ConfigError(_explain(origin, table, error)) from None


def misnamed_config(path: Path) -> Path | None:
    """If the config is missing, return a file in its folder that was evidently meant to be the config."""
    if path.exists():
        return None
    if path.is_symlink():
        raise ConfigError(f"{path} is a broken link. Restore what it points to, or remove it.")
    for other in sorted(path.parent.glob("*")):
        name = re.sub(r"[\W_]", "", other.name.casefold())
        is_toml = "toml" in name or "tmol" in name
        is_named_so = re.fullmatch(r"edgefirstassets?(ya?ml|json|ini|cfg|conf|config|txt|to?ml?)?", name)
        if (is_named_so or is_toml) and other.is_file():
            if is_named_so or near_miss(name.removesuffix("toml"), ["edgefirstassets"]):
                return other
            if re.search(r"^\s*\[gate\]", _rough_text(other), re.MULTILINE):
                return other
    return None


def store_of(path: Path) -> Path:
    """Return the store that a config names, even if the file has a mistake or the wrong name."""
    with contextlib.suppress(ConfigError):
        return load_config(path).store
    with contextlib.suppress(ConfigError):
        path = misnamed_config(path) or path
    for line in _rough_text(path).splitlines():
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            for key, value in tomllib.loads(line).items():
                if near_miss(key, ["store"]):
                    return Path(os.path.normpath(path.parent / Path(value).expanduser()))
    return path.parent / Config.model_fields["store"].get_default()  # type: ignore[no-any-return]


def _rough_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), errors="replace")
    except OSError:
        return ""


def _explain(path: str, table: dict[str, Any], error: ValidationError) -> str:
    problems: dict[str, str] = {}
    for problem in error.errors():
        key = _key_of(table, problem["loc"], missing=problem["type"] == "missing")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this is missing. Add it"
        elif problem["type"] != "value_error" and not _may_be_secret(key, problem["input"]):
            message += f", not {problem['input']!r}"
        problems.setdefault(key, without_credentials(message))
    # A union reports once for each alternative, and a list once more for its bad items: keep the deepest.
    for key in list(problems):
        if any(other.startswith((f"{key}.", f"{key}[")) for other in problems):
            del problems[key]
    return "\n".join(f"{path}: {f'`{key}`: ' if key else ''}{text}" for key, text in problems.items())


def _may_be_secret(key: str, value: object) -> bool:
    """Return whether a value may contain a `runner`, whose arguments may include a password."""
    return ".runner" in key or "'runner'" in repr(value)


def _key_of(table: Any, location: tuple[int | str, ...], *, missing: bool) -> str:
    """Return the dotted key as the user wrote it, without pydantic's names for the members of a union."""
    key = ""
    for part in location:
        if isinstance(table, dict) and part in table:
            key, table = f"{key}.{part}", table[part]
        elif isinstance(table, list) and isinstance(part, int) and part < len(table):
            key, table = f"{key}[{part}]", table[part]
        elif missing and part == location[-1] and isinstance(part, str):
            key = f"{key}.{part}"
    return key.lstrip(".")
