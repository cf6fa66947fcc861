"""Small sequences in MOTChallenge's format, whose counts and crossings can be worked out on paper."""

import polars as pl

from edgefirst_assets_tests.shapes.sequences import write_sequence

SIZE = (200, 100)
IMPORTED = '[models.m]\npredictions = "m"\n'


def lines_of(walks, tail):
    """`walks` has each track's centres (x, y) from frame 1, with None where it is absent."""
    rows = [
        (frame, track, centre[0] - 5, centre[1] - 10)
        for track, centres in walks.items()
        for frame, centre in enumerate(centres, 1)
        if centre
    ]
    return "".join(f"{frame},{track},{x},{y},10,20,{tail}\n" for frame, track, x, y in sorted(rows))


def add_walks(toy, session, true, predicted, settings=""):
    """Add a session of labelled walks, and the model `m`'s results for it."""
    length = max(map(len, [*true.values(), *predicted.values()]))
    write_sequence(toy.sessions / session, lines_of(true, "1,1,1"), length, SIZE)
    (toy.sessions / session / "session.toml").write_text(settings)
    (toy.folder / "m").mkdir(exist_ok=True)
    (toy.folder / f"m/{session}.txt").write_text(lines_of(predicted, "0.9,-1,-1,-1"))


def along(y, *xs):
    return [None if x is None else (x, y) for x in xs]


def predictions_of(toy, model, session):
    rows = pl.read_ipc(toy.store / f"predictions/{model}/{session}.arrow")
    return rows.cast({"label": pl.String})


def recorded(candidate, *rules):
    return f'[gate]\ncandidate = "{candidate}"\nscope = "recorded"\nrules = [{", ".join(rules)}]\n'


def add_video(toy, shared, name):
    """Add a reference sequence, with its public detections as the model `m`."""
    source, session = shared / "data/video" / name, toy.sessions / name
    session.mkdir()
    for part in (f"{name}.mp4", "gt", "seqinfo.ini"):
        (session / part).symlink_to(source / part)
    (toy.folder / "m").mkdir(exist_ok=True)
    (toy.folder / f"m/{name}.txt").symlink_to(source / "det/det.txt")
