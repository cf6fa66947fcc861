"""The filters that choose which objects a view shows. They are all kept in the URL."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import polars as pl
from markupsafe import Markup, escape

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.explorer.catalog import Catalog
from edgefirst_assets.metrics.gate.rule_slices import objects_of
from edgefirst_assets.metrics.pooling.slices import BUILT_IN_KEYS, Where
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.state.objects import CAUSES, FALSE_POSITIVE, FOUND, MISSED, OUTCOMES
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks, task_of
from edgefirst_assets.results.tables import CHANGES, GAINED, with_attribute, with_value

ATTRIBUTE = "attribute."  # the prefix of a filter on a key of session.toml

_COLUMNS = {
    name: name for name in (*BUILT_IN_KEYS, "outcome", "cause", "change", "track", "line", "direction")
} | {"predicted": "predicted_label"}
_FIXED: dict[str, Sequence[str]] = {"outcome": OUTCOMES, "cause": CAUSES, "size": SIZES, "change": CHANGES}
_SCORES = ("min_score", "max_score")
_OUTCOMES_PER = {"truth": [FOUND, MISSED], "detection": [FOUND, FALSE_POSITIVE], "frame": [FALSE_POSITIVE]}


def link(path: str, given: Mapping[str, Any] | None = None, /, **more: Any) -> Markup:
    """Return a URL that is escaped for an HTML attribute. Parameters that are None are left out."""
    query = urlencode(
        {key: value for key, value in {**(given or {}), **more}.items() if value is not None}, doseq=True
    )
    return escape(f"{path}?{query}" if query else path)


def slice_query(where: Where) -> dict[str, Any]:
    return {
        key if key in (*BUILT_IN_KEYS, ZONE) else ATTRIBUTE + key: values for key, values in where.items()
    }


def metric_query(model: str, metric: str, where: Where) -> dict[str, Any]:
    """Return the query that lists the objects that a metric is computed from."""
    task = task_of(metric)
    query = {"model": model, "task": None if task.is_secondary else task.name}
    query |= {"cause": cause} if (cause := all_metrics()[metric].cause) else {}
    outcomes = (
        [MISSED, FALSE_POSITIVE] if all_metrics()[metric].is_net else _OUTCOMES_PER[all_metrics()[metric].per]
    )
    return query | slice_query(objects_of(metric, where)) | {"outcome": outcomes}


@dataclass(frozen=True)
class View:
    catalog: Catalog
    model: str
    task: str
    filters: dict[str, list[str]]  # an object must match every key, with any of that key's values

    @classmethod
    def of(cls, catalog: Catalog, pairs: Iterable[tuple[str, str]]) -> "View":
        given = defaultdict(list)
        for key, value in pairs:
            # A form sends several values of one field as one.
            for each in filter(None, value.split("\x1f")) if key not in ("page", "run") else ():
                given["change" if key == "outcome" and each in CHANGES else key].append(each)
        # A gained object is found and a lost one is missed, so an outcome that rules them out is dropped.
        implied = {FOUND if each == GAINED else MISSED for each in given.get("change", ())}
        if implied and implied.isdisjoint(given.get("outcome", implied)):
            del given["outcome"]
        model = catalog.model(given.pop("model", [None])[0])
        task = given.pop("task", catalog.tasks(model))[0]
        if task not in catalog.tasks(model):
            raise ConfigError(
                f"`{model}` has no `{task}` results. Available tasks: {', '.join(catalog.tasks(model))}."
            )
        return cls(catalog, model, task, dict(given))

    @property
    def query(self) -> dict[str, Any]:
        return {"model": self.model, "task": self.task, **self.filters}

    @property
    def baseline(self) -> str | None:
        return self.catalog.baseline_for(self.model, self.task)

    @property
    def zone(self) -> str | None:
        """The named zone whose objects are shown. Where no session has zones, `zone` is an attribute."""
        names = self.filters.get(ZONE, []) if self.catalog.results.zones else []
        if names[1:]:
            raise ConfigError("Zones are scored one at a time. Choose one.")
        return next(iter(names), None)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Yield the chosen objects in one or more parts, each of whole sessions."""
        table = self.catalog.objects(self.model, self.task, zone=self.zone, changes="change" in self.filters)
        named = set(self.filters.get("session", ()))
        wanted = [at for at, batch in enumerate(table.batches) if not named or named.intersection(batch)]
        for rows in map(table.part, wanted or [0]):
            yield rows.filter(True, *(self._test(rows, key, values) for key, values in self.filters.items()))

    def choices(self) -> dict[str, list[str]]:
        """Return the values that each filter offers. Filters without values are left out."""
        choices: dict[str, list[str]] = defaultdict(list, outcome=list(OUTCOMES), cause=list(CAUSES))
        choices["change"] += CHANGES if self.baseline else ()
        for part in self.catalog.models[self.model].slices:
            choices[next(iter(slice_query({part.key: ()})))].append(part.value)
        if "keypoint" not in all_tasks()[self.task].object_columns:
            choices.pop("keypoint", None)
        order = ["outcome", "change", "cause", "label", "size", "session"]
        keys = dict.fromkeys([*order, *choices, *self.filters.keys() - set(_SCORES)])
        return {key: choices[key] for key in keys if choices[key] or key in self.filters}

    def _test(self, table: pl.DataFrame, key: str, values: list[str]) -> pl.Expr:
        if key in _SCORES:
            try:
                limit = float(values[0])
            except ValueError:
                raise ConfigError(f"`{values[0]}` is not a score. Give a number, such as 0.5.") from None
            return pl.col("score") >= limit if key == "min_score" else pl.col("score") <= limit
        if key == ZONE and self.zone:  # the table is the zone's own
            return pl.lit(True)
        if key == ZONE or key.startswith(ATTRIBUTE):
            return with_attribute(self.catalog.result.sessions, key.removeprefix(ATTRIBUTE), values)
        if key not in _COLUMNS:
            known = ", ".join([*_COLUMNS, ZONE, *_SCORES, f"{ATTRIBUTE}KEY"])
            raise ConfigError(f"Unknown filter `{key}`. Available filters: {known}.")
        if _COLUMNS[key] not in table:
            raise ConfigError(f"The objects of `{self.task}` have no {key}. Remove that filter.")
        if key in _FIXED and (unknown := set(values).difference(_FIXED[key])):
            raise ConfigError(f"Unknown {key} `{min(unknown)}`. Available values: {', '.join(_FIXED[key])}.")
        return with_value(table, _COLUMNS[key], values)
