"""The colours of models, outcomes and classes. A name or a dash pattern always accompanies a colour."""

MODEL_COLOURS = ("#2563eb", "#d97706", "#7c3aed", "#0891b2", "#db2777", "#65a30d", "#78350f", "#475569")

RIGHT, MISSED, FALSE_POSITIVE, IGNORED = "#38bdf8", "#ff6b6b", "#fde047", "#cbd5e1"
OUTCOME_COLOURS = {"missed": MISSED, "false_alarm": FALSE_POSITIVE, "found": RIGHT, "ignored": IGNORED}
TRACK_COLOURS = ("#38bdf8", "#1d4ed8", "#2dd4bf", "#a78bfa")  # the ids that one object is given in turn
LAYER_COLOURS = ("#ffffff", "#38bdf8", "#fbbf24")  # the labels, and two models

# Light, since they are drawn on photographs and written on in black.
_CLASS_COLOURS = (
    *("#38bdf8", "#fb923c", "#a3e635", "#f472b6", "#facc15", "#a78bfa", "#2dd4bf", "#f87171"),
    *("#93c5fd", "#e879f9", "#4ade80", "#fcd9a8", "#22d3ee", "#c4b5fd", "#d9f99d", "#fda4af"),
)


def class_colour(number: int) -> str:
    return _CLASS_COLOURS[number % len(_CLASS_COLOURS)]
