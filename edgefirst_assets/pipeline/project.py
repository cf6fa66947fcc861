"""A config file, with the models, recipes and sessions that it leads to."""

import os
import re
import time
import unicodedata
from functools import cached_property
from pathlib import Path

from edgefirst_assets.buckets.paths import real_place
from edgefirst_assets.captures.discovery.frozen import FrozenSet, departures, read_set, set_path
from edgefirst_assets.captures.discovery.sessions import discover_sessions, loose_files
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.config import Config, Gate, ModelConfig, load_config
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.pipeline.outputs import check_store
from edgefirst_assets.plugins import load_plugin, registered
from edgefirst_assets.schema.classes import distinct_names, read_names
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import Store


def model_name_for(path: Path) -> str:
    """For a model that the config does not name."""
    return re.sub(r"\W", "_", path.stem, flags=re.ASCII)


class Project:
    """Reads each thing once, so make a new one for each run or tick."""

    def __init__(self, config_path: Path, config: Config | None = None, store: Store | None = None) -> None:
        self.config_path = config_path.absolute()
        self.config = config or load_config(self.config_path)
        self.store = store or Store(self.config.store)
        if not self.store.memo.folder.is_dir():  # following every link is too slow to do on each run
            check_store(self.config)
        self._near: dict[str, SessionSource] = {}
        if self.config.gate is not None:
            self._check_rules(self.config.gate)

    def _check_rules(self, gate: Gate) -> None:
        """Sound rules are remembered, since checking them imports the tasks and their array libraries."""
        question = hash_value([pooling_release(), gate.model_dump(mode="json", exclude_unset=True)])
        if self.store.memo.get("gate", "checked") != question:
            from edgefirst_assets.metrics.gate.rule_checks import check_gate

            try:
                check_gate(gate)
            except ConfigError as error:
                raise ConfigError(f"{self.config_path}: {error}") from None
            if self.store.memo.folder.is_dir():  # reading a config must not make a store
                self.store.memo.put("gate", "checked", question)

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
        """Ask a model's source of predictions what is known of the model."""
        if config.source_name not in registered("sources"):
            raise ConfigError(
                f"{self.config_path}: `models.{name}.source` is `{config.source}`, which no plugin provides. "
                f"Install it, or use one of: {', '.join(registered('sources'))}."
            )
        model: ModelSpec = load_plugin("sources", config.source_name).resolve(name, config, memo, parent)
        return model

    def refresh_models(self) -> bool:
        """Resolve the models again if a run has found one's board changed. Returns whether it did."""
        if is_outdated := any(model.has_board_changed for model in self.models.values()):
            del self.models
        return is_outdated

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
        return self._some(discover_sessions(self.config, self.store.memo))

    def forget(self, session: str) -> None:
        """Drop a session whose S3 prefix is empty."""
        self.sessions = self._some({name: each for name, each in self.sessions.items() if name != session})

    def _some(self, sessions: dict[str, SessionSource]) -> dict[str, SessionSource]:
        if not sessions:
            # An unmounted disk looks like this, and must not be taken for the deletion of everything.
            raise ConfigError(
                f"{self.config.sessions} holds no sessions. Put each session in a folder of its own there; "
                "if it held some before, check that it is mounted. Stored results are untouched."
            )
        return sessions

    @cached_property
    def loose_files(self) -> list[str]:
        return [] if self.frozen else loose_files(self.config, self.sessions.values())

    @cached_property
    def frozen(self) -> FrozenSet | None:
        return read_set(set_path(self.config_path, self.config.set)) if self.config.set else None

    @property
    def judged_sessions(self) -> list[str]:
        """All, or those of the frozen set. The others are neither run nor pruned."""
        return [name for name in self.sessions if self.frozen is None or name in self.frozen.sessions]

    @cached_property
    def departures_from_set(self) -> list[str]:
        if self.frozen is None:
            return []
        return departures(self.frozen, str(self.config.set), self.sessions, self.config, self.store.memo)

    @cached_property
    def vocabulary(self) -> list[str] | None:
        """The classes to score, where the config limits them."""
        classes = self.config.classes
        if isinstance(classes, Path):
            return read_names(classes, setting="classes")
        return None if classes is None else distinct_names(classes)

    @property
    def candidates_that_are_the_baseline(self) -> list[str]:
        """Those that name the baseline's path, with the same settings."""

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
        """Raise now what a run would only come to after its work."""
        _ = self.sessions, self.vocabulary, self.frozen

    def source(self, session: str) -> SessionSource:
        session = unicodedata.normalize("NFC", session)
        if "sessions" not in vars(self):  # or each of a thousand sessions' runs would look at all of them
            if session not in self._near:
                self._near |= discover_sessions(self.config, self.store.memo, like=session)
            if session in self._near:
                return self._near[session]
        if session not in self.sessions:
            raise SessionError(
                f"{self.config.sessions} has no session named {session!r}. "
                "`edgefirst-assets status` lists the sessions."
            )
        return self.sessions[session]

    def name_of(self, name_or_path: str) -> str | None:
        """That of a model of the config, given itself or its file."""
        models, path = self.config.models, Path(os.path.normpath(Path(name_or_path).absolute()))
        by_path = (name for name, model in models.items() if model.path == path)
        return name_or_path if name_or_path in models else next(by_path, None)

    def model(self, name: str) -> ModelSpec:
        if name not in self.models:
            known = ", ".join(self.models) or "none"
            raise ConfigError(f"{self.config_path} has no [models.{name}]. Its models: {known}.")
        return self.models[name]


def last_change_seen(project: Project, name: str, digest: str, newest: float) -> float:
    """The later of the newest object's time, and of when a recent look found other files than the one before.

    A deletion leaves no time behind, and a large object has that of its upload's start. A change that
    is found long after the look before it may be as old as that, and need not be waited for.
    """
    memo, now = project.store.memo, time.time()
    known, looked, changed = memo.get("looks", name) or (digest, now, 0)
    if known != digest and now - looked < project.config.settle_seconds:
        changed = now
    memo.put("looks", name, [digest, now, changed])
    return float(max(newest, changed))
