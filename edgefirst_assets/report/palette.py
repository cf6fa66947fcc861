"""Colours that stay apart for colour-blind readers. Red and green are kept for outcomes."""

import zlib

from edgefirst_assets.classes import class_key

MODEL_COLOURS = ("#2563eb", "#d97706", "#7c3aed", "#0891b2", "#db2777", "#65a30d", "#78350f", "#475569")

# Light, since they are drawn on photographs and written on in black.
_CLASS_COLOURS = (
    *("#38bdf8", "#fb923c", "#a3e635", "#f472b6", "#facc15", "#a78bfa", "#2dd4bf", "#f87171"),
    *("#93c5fd", "#e879f9", "#4ade80", "#fcd9a8", "#22d3ee", "#c4b5fd", "#d9f99d", "#fda4af"),
)


def class_colour(name: str) -> str:
    """The same in every picture of every session."""
    return _CLASS_COLOURS[zlib.crc32(class_key(name).encode(errors="replace")) % len(_CLASS_COLOURS)]
