"""A project: its config file, and the models, recipes and sessions that the config refers to."""

import os
import re
import time
from functools import cached_property
from pathlib import Path

from edgefirst_assets.buckets.paths import real_place
from edgefirst_assets.captures.corrections import Corrections
from edgefirst_assets.captures.discovery.frozen import FrozenSet, departures, read_set, set_path
from edgefirst_assets.captures.discovery.sessions import discover_sessions, loose_files
from edgefirst_assets.captures.filenames import to_nfc
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.config import Config, Gate, ModelConfig, load_config
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.models.resolving import resolve_made
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.outputs import check_store
from edgefirst_assets.plugins import load_plugin, registered
from edgefirst_assets.schema.classes import distinct_names, read_names
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import Store


def model_name_for(path: Path) -> str:
    """Derive a name for a model that is not in the config from its file name."""
    return re.sub(r"\W", "_", path.stem, flags=re.ASCII)


class Project:
    """A loaded project. It caches what it reads, so make a new one for each run or sensor tick."""

    def __init__(self, config_path: Path, config: Config | None = None, store: Store | None = None) -> None:
        self.config_path = config_path.absolute()
        self.config = config or load_config(self.config_path)
        self.store = store or Store(self.config.store)
        if not self.store.memo.folder.is_dir():  # following every link is too slow to do on each run
            check_store(self.config)
        self.corrections = Corrections(self.config.corrections)
        self.has_advisory_steps = True
        self._looked_up: dict[str, SessionSource] = {}
        if self.config.gate is not None:
            self._check_rules(self.config.gate)

    def _check_rules(self, gate: Gate) -> None:
        """Check the gate's rules. A pass is memoised, because the check imports the array libraries."""
        gate_hash = hash_value([pooling_release(), gate.model_dump(mode="json", exclude_unset=True)])
        if self.store.memo.get("gate", "checked") != gate_hash:
            from edgefirst_assets.metrics.gate.rule_checks import check_gate

            try:
                check_gate(gate)
            except ConfigError as error:
                raise ConfigError(f"{self.config_path}: {error}") from None
            if self.store.memo.folder.is_dir():  # reading a config must not make a store
                self.store.memo.put("gate", "checked", gate_hash)

    @cached_property
    def models(self) -> dict[str, ModelSpec]:
        resolved: dict[str, ModelSpec] = {}

        def resolve(name: str) -> ModelSpec:
            if name not in resolved:
                config = self.config.models[name]
                parent = resolve(config.from_) if config.from_ else None
                resolved[name] = self.resolve(name, config, self.store.memo, parent)
            return resolved[name]

        return {name: resolve(name) for name in self.config.models}

    def resolve(self, name: str, config: ModelConfig, memo: Memo, parent: ModelSpec | None) -> ModelSpec:
        """Ask a model's prediction source for what is known about the model."""
        if not config.made_suffix and config.source_name not in registered("sources"):
            raise ConfigError(
                f"{self.config_path}: `models.{name}.source` is `{config.source}`, which no plugin provides. "
                f"Install it, or use one of: {', '.join(registered('sources'))}."
            )
        if config.trial_frames is None and isinstance(self.config.sessions, Path):
            config = config.model_copy(update={"trial_frames": self.config.sessions})
        try:
            if parent and config.made_suffix:
                return resolve_made(
                    name, config, memo, parent, self.store.made_model(name, config.made_suffix)
                )
            model: ModelSpec = load_plugin("sources", config.source_name).resolve(name, config, memo, parent)
        except ConfigError as error:
            raise ConfigError(f"{self.config_path}: `models.{name}`: {error}") from None
        return model

    def refresh_models(self) -> bool:
        """Resolve the models again if a run found that a board has changed. Return whether it did."""
        if is_outdated := any(model.has_board_changed for model in self.models.values()):
            self.forget_models()
        return is_outdated

    def forget_models(self) -> None:
        for name in ("models", "recipes"):
            vars(self).pop(name, None)

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """The caches to build, by name."""
        recipes = [model.recipe for model in self.models.values() if model.recipe is not None]
        recipes += [Recipe.from_config(cache) for cache in self.config.caches]
        if not recipes and not self.models:
            recipes = [Recipe()]
        return {recipe.name: recipe for recipe in recipes}

    @cached_property
    def sessions(self) -> dict[str, SessionSource]:
        return self._require_any(discover_sessions(self.config, self.store.memo))

    def forget(self, session: str) -> None:
        """Drop a session whose S3 prefix is empty."""
        self.sessions = self._require_any(
            {name: each for name, each in self.sessions.items() if name != session}
        )

    def _require_any(self, sessions: dict[str, SessionSource]) -> dict[str, SessionSource]:
        if not sessions:
            # An unmounted disk looks like this, and must not be mistaken for every session being deleted.
            raise ConfigError(
                f"{self.config.sessions} holds no sessions. Put each session in a folder of its own there; "
                "if it held some before, check that it is mounted. Stored results are untouched."
            )
        return sessions

    @cached_property
    def loose_files(self) -> list[str]:
        return [] if self.frozen else loose_files(self.config, self.sessions.values())

    @cached_property
    def orphaned_corrections(self) -> list[str]:
        """The names of the missing sessions that have corrections."""
        return [name for name in self.corrections.sessions() if to_nfc(name) not in self.sessions]

    @cached_property
    def frozen(self) -> FrozenSet | None:
        return read_set(set_path(self.config_path, self.config.set)) if self.config.set else None

    @property
    def evaluated_sessions(self) -> list[str]:
        """The frozen set's sessions, or all if there is no set. Others are neither run nor pruned."""
        return [name for name in self.sessions if self.frozen is None or name in self.frozen.sessions]

    @cached_property
    def departures_from_set(self) -> list[str]:
        if self.frozen is None:
            return []
        return departures(self.frozen, str(self.config.set), self.sessions, self.config, self.store.memo)

    @cached_property
    def vocabulary(self) -> list[str] | None:
        """The classes to score, or None if the config does not limit them."""
        classes = self.config.classes
        if isinstance(classes, Path):
            return read_names(classes, setting="classes")
        return None if classes is None else distinct_names(classes)

    @property
    def candidates_that_are_the_baseline(self) -> list[str]:
        """The candidates that have the same path and settings as the baseline."""

        def identity(name: str) -> object:
            model = self.models[name]
            return (
                model.location and real_place(model.location),
                model.config.from_,
                model.inputs,
                model.thresholds,
                model.label_offset,
            )

        gate = self.config.gate
        if gate is None or gate.baseline is None:
            return []
        return [name for name in gate.candidates if identity(name) == identity(gate.baseline)]

    def check_sources(self) -> None:
        """Raise now any error in the sessions folder, the class list or the frozen set, before any work."""
        _ = self.sessions, self.vocabulary, self.frozen

    def source(self, session: str) -> SessionSource:
        session = to_nfc(session)
        if "sessions" not in vars(self):  # a run of one session need not discover all the others
            if session not in self._looked_up:
                self._looked_up |= discover_sessions(self.config, self.store.memo, like=session)
            if session in self._looked_up:
                return self._looked_up[session]
        if session not in self.sessions:
            raise SessionError(
                f"{self.config.sessions} has no session named {session!r}. "
                "`edgefirst-assets status` lists the sessions."
            )
        return self.sessions[session]

    def name_of(self, name_or_path: str) -> str | None:
        """Return the name of a model in the config, given that name or the model's path."""
        models, path = self.config.models, Path(os.path.normpath(Path(name_or_path).absolute()))
        by_path = (name for name, model in models.items() if model.path == path)
        return name_or_path if name_or_path in models else next(by_path, None)

    def model(self, name: str) -> ModelSpec:
        if name not in self.models:
            known = ", ".join(self.models) or "none"
            raise ConfigError(f"{self.config_path} has no [models.{name}]. Its models: {known}.")
        return self.models[name]


def last_change_seen(project: Project, name: str, digest: str, newest: float) -> float:
    """Return when a folder in a bucket last changed, in seconds since the epoch.

    Object times are not enough: a deletion leaves none, and a large object has the time at which its upload
    started. So a listing that differs from the previous one counts as a change now. If the previous listing
    was made `settle_seconds` or more ago, the change may be that old, and is not waited for.
    """
    memo, now = project.store.memo, time.time()
    known, looked, changed = memo.get("looks", name) or (digest, now, 0)
    if known != digest and now - looked < project.config.settle_seconds:
        changed = now
    memo.put("looks", name, [digest, now, changed])
    return float(max(newest, changed))
