"""Settings that run, but are likely not what the model was trained with."""

from collections.abc import Iterator

from edgefirst_assets.models.declaration import Declaration, Decoding
from edgefirst_assets.models.settings import FROM_CONFIG, Settings

# What models of a decoder are usually trained with, though it is not their default.
USUAL_SETTINGS = {
    "yolox": {"fit": "pad", "channels": "bgr", "normalize": "raw"},
    "classifier": {"fit": "crop"},
}


def advise(
    declaration: Declaration, settings: Settings, decoding: Decoding, threshold: float
) -> Iterator[str]:
    given, recipe = settings.origins, settings.recipe
    if "size" not in given:
        yield (
            f"The input {declaration.graph.inputs[0].shape_text} is dynamic, so the model runs at "
            f"{recipe.width} x {recipe.height}. Set `size` to the size it ships with."
        )
    if decoding.decoder == "yolox" and not USUAL_SETTINGS["yolox"].keys() & given:
        yield 'YOLOX usually needs `fit = "pad"`, `channels = "bgr"` and `normalize = "raw"`. None is set.'
    if decoding.decoder == "classifier" and "fit" not in given:
        yield 'Classifiers are usually validated with `fit = "crop"`, but this one is letterboxed. Set `fit`.'
    is_unscaled = settings.input.is_plain_integer
    if is_unscaled and given.get("normalize") == FROM_CONFIG and settings.normalize != "raw":
        yield f"The {settings.input.dtype} input has no scale and takes the pixels. Remove `normalize`."
    if decoding.detects and threshold < settings.selection.score_floor:
        yield (
            f"Scores under `score_floor` ({settings.selection.score_floor:g}) are dropped, "
            f"though `threshold` is {threshold:g}. Lower `score_floor`."
        )
