"""The slices that a rule's `where` names, and whether the data has all that it names."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from edgefirst_assets.captures.files.zones import ZONE
from edgefirst_assets.config import WILDCARD, Rule
from edgefirst_assets.metrics.pooling.pool import ScoredSession
from edgefirst_assets.metrics.pooling.slices import BUILT_IN_KEYS, Slicer, Where
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import nearest, some_of

_SHORTEST_TYPO = 4


def where_of(rule: Rule) -> dict[str, list[str]]:
    """Return the rule's `where` with its values as text, like the attributes from session.toml."""
    return {
        key: [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        for key, values in rule.where.items()
    }


def wildcard_keys(rule: Rule) -> list[str]:
    return [key for key, values in rule.where.items() if values == (WILDCARD,)]


def slice_name(where: Where) -> str:
    return ", ".join(f"{key}={'|'.join(values)}" for key, values in where.items())


def objects_of(metric: str, where: Where) -> Where:
    """Return a rule's `where`, restricted to the object sizes that its metric covers."""
    sizes = all_metrics()[metric].sizes
    if set(sizes) in (set(), set(SIZES)):
        return where
    return {**where, "size": [each for each in where.get("size", sizes) if each in sizes]}


def expanded(rule: Rule, slicer: Slicer) -> Iterator[dict[str, list[str]]]:
    """Yield the rule's `where` once for each combination of its wildcards' values."""
    where, keys = where_of(rule), wildcard_keys(rule)
    for values in itertools.product(*(slicer.values(key) or () for key in keys)):
        yield where | {key: [value] for key, value in zip(keys, values, strict=True)}


def doubts_about(where: Where, slicer: Slicer, rules: Sequence[Rule]) -> list[str]:
    """Return a sentence for each sign that the slice is not the intended one."""
    doubts = []
    if len(slicer.zones_in(where)) > 1:
        doubts.append('Zones are scored one at a time. Write a rule for each, or set `zone = "*"`.')
    for key, values in where.items():
        known = slicer.values(key)
        if known is None:
            doubts.append(f"No session.toml has `{key}`.{_remedy(key, slicer.keys)}")
            continue
        named = [value for value in values if value != WILDCARD]
        doubts += [
            f"The data has no {key} `{value}`.{_remedy(value, known)}"
            for value in named
            if not slicer.matching(key, [value])
        ]
        if key not in BUILT_IN_KEYS:
            doubts += _misspelt_in_sessions(key, slicer.matching(key, named), slicer, rules)
    return doubts


def sessions_without_keys(rules: Sequence[Rule], slicer: Slicer) -> int:
    """Count the sessions whose session.toml lacks a key that some rule's `where` uses."""
    keys = {class_key(key) for rule in rules for key in rule.where if key not in BUILT_IN_KEYS}
    return sum(not keys <= {class_key(key) for key, _ in _pairs_of(session)} for session in slicer.sessions)


def _pairs_of(session: ScoredSession) -> list[tuple[str, str]]:
    """Return the keys and values of session.toml that a rule can name."""
    return [*session.attributes.items(), *((ZONE, name) for name in session.zones)]


def _misspelt_in_sessions(
    key: str, values: Sequence[str], slicer: Slicer, rules: Sequence[Rule]
) -> list[str]:
    """Report likely typos in session.toml that drop a session from the slice. A name in a rule is no typo."""
    meant = {
        class_key(name) for rule in rules for item in where_of(rule).items() for name in (item[0], *item[1])
    }
    slips: dict[tuple[str, str], list[str]] = {}
    for session in slicer.sessions:
        own = [value for name, value in _pairs_of(session) if class_key(name) == class_key(key)]
        pairs = itertools.product(own, values) if own else itertools.product(session.attributes, [key])
        for written, wanted in pairs:
            if class_key(written) not in meant and _is_typo(class_key(written), class_key(wanted)):
                slips.setdefault((written, wanted), []).append(session.name)
    return [
        f"The session.toml of {some_of(names)} has `{written}`, which leaves it out of `{wanted}`. "
        "Correct it, or name it in a rule if it is intended."
        for (written, wanted), names in slips.items()
    ]


def _is_typo(one: str, other: str) -> bool:
    """Detect two swapped letters, or one missing inside a word. `dock_a` is no typo of `dock_b`."""
    shorter, longer = sorted((one, other), key=len)
    if len(longer) < _SHORTEST_TYPO or one == other or re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    swaps = (longer[:at] + longer[at + 1] + longer[at] + longer[at + 2 :] for at in range(len(longer) - 1))
    omissions = (longer[:at] + longer[at + 1 :] for at in range(1, len(longer) - 1))
    return shorter in itertools.chain(swaps, omissions)


def _remedy(word: str, candidates: Collection[str]) -> str:
    guess = nearest(word, candidates)
    return (f" Did you mean `{guess}`?" if guess else "") + " Correct it, or remove it from `where`."
