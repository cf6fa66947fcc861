"""Merge the settings and class names from all the metadata that a model embeds."""

from collections.abc import Mapping

import yaml

from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.metadata.edgefirst import read_edgefirst
from edgefirst_assets.models.metadata.rfdetr import read_rfdetr
from edgefirst_assets.models.metadata.side_files import read_side_files
from edgefirst_assets.models.metadata.ultralytics import read_ultralytics
from edgefirst_assets.models.model_info import Metadata
from edgefirst_assets.models.runtimes.portable.engine import first_line
from edgefirst_assets.schema.classes import parse_names
from edgefirst_assets.text.decoding import decode_text

# The first to declare something wins: EdgeFirst's exports keep what Ultralytics wrote before them.
_READERS = (read_edgefirst, read_ultralytics, read_rfdetr, read_side_files)


def read_metadata(embedded: Mapping[str, bytes]) -> Metadata:
    """Parse `embedded`, which holds an ONNX model's properties or the files appended to a TFLite model."""
    try:
        found = [metadata for read in _READERS if (metadata := read(embedded))] or [Metadata()]
        classes = _listed_names(embedded) or next((each.classes for each in found if each.classes), ())
    except (ValueError, SyntaxError, TypeError, LookupError, AttributeError, yaml.YAMLError) as error:
        raise ModelError(
            f"its metadata is malformed: {first_line(error)}. Export it again, with any config files beside "
            "it."
        ) from error
    settings = {key: value for each in reversed(found) for key, value in each.settings.items()}
    floor = next((each.score_floor for each in found if each.score_floor), None)
    return found[0].model_copy(update={"classes": classes, "settings": settings, "score_floor": floor})


def _listed_names(embedded: Mapping[str, bytes]) -> tuple[str, ...]:
    if "labels" in embedded:
        text = decode_text(embedded["labels"])
        is_list = text.lstrip().startswith("[")
        return tuple(yaml.load(text, yaml.BaseLoader) if is_list else parse_names(text))
    # TensorFlow's tools keep the name that the labels file had, such as labelmap.txt.
    files = [name for name in embedded if "label" in name.lower() and name.endswith(".txt")]
    files = ["labels.txt"] if "labels.txt" in files else files
    return tuple(parse_names(decode_text(embedded[files[0]]))) if len(files) == 1 else ()
