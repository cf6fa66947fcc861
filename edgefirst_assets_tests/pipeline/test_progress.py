from edgefirst_assets.pipeline import progress
from edgefirst_assets.pipeline.progress import Progress, periodic_logger


def test_a_long_step_is_logged_every_half_minute(monkeypatch):
    lines, clock = [], [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    listen = periodic_logger(lines.append)
    for clock[0] in range(0, 80, 10):
        listen(Progress("yard", "running m", clock[0] * 100, 9000))
    assert lines == ["yard: running m, 3,000 of 9,000 frames", "yard: running m, 6,000 of 9,000 frames"]
