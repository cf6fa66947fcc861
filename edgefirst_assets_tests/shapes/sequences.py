"""MOTChallenge sequences with blank frames, and random ones."""

import gzip
import io
import os

import numpy as np
from PIL import Image

SIZE = (160, 120)


def write_sequence(folder, labels, length, size=SIZE):
    (folder / "img1").mkdir(parents=True)
    (folder / "gt").mkdir()
    (folder / "gt/gt.txt").write_text(labels)
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nname={folder.name}\nimDir=img1\nseqLength={length}\nimWidth={size[0]}\nimHeight={size[1]}\n"
    )
    Image.new("L", size, 90).save(folder / "img1/000001.png")
    for number in range(2, length + 1):
        os.link(folder / "img1/000001.png", folder / f"img1/{number:06}.png")


def text_of(path):
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def as_lines(rows):
    text = io.StringIO()
    np.savetxt(text, sorted(rows), "%.10g", ",")
    return text.getvalue()


def random_sequence(rng, length):
    """MOT17's labels and a tracker's results, with all that TrackEval has a rule for."""
    labels, results, ids = [], [], iter(range(1, 10_000))
    for track in range(1, rng.integers(2, 10)):
        kind = 1 if track == 1 else rng.choice([1, 1, 1, 1, 2, 3, 7, 9, 12])
        is_scored = track == 1 or (kind == 1 and rng.random() > 0.15)
        box = np.append(rng.uniform(-10, 70, 2), rng.uniform(25, 45, 2))
        speed, followers = np.append(rng.normal(0, 2.5, 2), [0, 0]), [next(ids), next(ids)]
        start = 1 if track == 1 else rng.integers(1, length)
        for frame in range(start, length + 1):
            box = box + speed
            if frame < 3 or rng.random() > 0.1:
                labels.append([frame, track, *box, is_scored, kind, 1])
            if rng.random() < 0.15:
                followers = [rng.choice([next(ids), followers[1], rng.integers(1, 6)]), followers[0]]
            for follower, chance in zip(followers, (0.85, 0.15), strict=True):
                if rng.random() < chance and frame % 11:
                    results.append([frame, follower, *(box + rng.normal(0, 3, 4)), rng.random(), -1, -1, -1])
    return as_lines(labels), as_lines({(row[0], row[1]): row for row in results}.values())
