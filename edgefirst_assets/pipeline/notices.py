"""Tell people, through Apprise, when the verdict changes or an automated run fails.

The URLs hold passwords, so no message quotes them or an error about them. Nothing here changes a verdict.
"""

import logging
import os
from pathlib import Path

from edgefirst_assets.config import Config, load_config
from edgefirst_assets.errors import EdgeFirstError, MissingExtraError
from edgefirst_assets.pipeline.conclusion import Conclusion
from edgefirst_assets.pipeline.invalidation import path_shortener
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.stored import StoredFile
from edgefirst_assets.results.history import History
from edgefirst_assets.storage.store import Store

_VARIABLE = "EDGEFIRST_ASSETS_NOTIFY"
_LAST = "notices", "last"
_FAILED = {"the run": "failed"}
_REASONS = 3

_State = dict[str, str]  # the verdict on each candidate


def wants_notices() -> bool:
    return bool(os.environ.get(_VARIABLE, "").strip())


def announce_verdict(config_path: Path) -> str | None:
    """Send a notice if the published verdict is not the last one announced. Return what went wrong."""
    if not wants_notices():
        return None
    try:
        config = load_config(config_path)
        store = Store(config.store)
        stamp = StoredFile(store, store.metrics).require()
    except EdgeFirstError:  # another run is replacing the results, and will announce its own
        return None
    conclusion, runs = Conclusion.of(stamp), History(store).runs()
    if not runs or (conclusion.is_waiting and conclusion.verdict != "block"):
        return None  # the verdict is inconclusive only until that session has arrived
    state = runs[-1].verdicts
    # With no record of an earlier notice, a first verdict of ship is no news.
    usual = runs[-2].verdicts if runs[1:] else dict.fromkeys(state, "ship")
    lines = [*conclusion.explained, *conclusion.reasons[:_REASONS]]
    link = f"{config.explorer_url}/runs/{stamp.summary['run']}"
    title = f"{conclusion.label.capitalize()}: {conclusion.headline}"
    return _send_once(config, state, usual, title, "\n".join([*lines, link]))


def announce_failure(project: Project, cause: str) -> str | None:
    """Send a notice unless the last one was of a failure too. Return what went wrong."""
    body = f"{path_shortener(project.config_path, project.config)(cause)}\n{project.config.explorer_url}"
    return _send_once(project.config, _FAILED, {}, "No verdict: the run failed", body)


def _send_once(config: Config, state: _State, usual: _State, title: str, body: str) -> str | None:
    store = Store(config.store)
    try:
        with store.named_lock("notices"):
            last = store.memo.get(*_LAST)
            last, fault = usual if last is None else last, None
            if state != last:
                fault = _send(f"{config.name}: {title}" if config.name else title, body)
            store.memo.put(*_LAST, last if fault else state)
            return fault
    except OSError as error:
        return f"A notice could not be recorded: {error.strerror}. Check {store.root}."


def _send(title: str, body: str) -> str | None:
    try:
        import apprise
    except ImportError:
        return str(MissingExtraError("Sending a notice", "notify"))
    logging.getLogger("apprise").disabled = True  # it quotes the URLs
    receivers = apprise.Apprise()
    if not receivers.add(os.environ[_VARIABLE]):
        return f"No notice was sent, because {_VARIABLE} holds a URL that Apprise does not know. Correct it."
    if not receivers.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        return f"A notice did not reach every service in {_VARIABLE}. The next run sends it again."
    return None
