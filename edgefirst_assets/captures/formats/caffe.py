"""The class ids inside a Caffe LMDB's records."""

from edgefirst_assets.captures.filenames import is_lmdb
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.schema.columns import Kind


def find(session: SessionView) -> list[str]:
    is_labelled = any(frame.stored_label is not None for frame in session.frames.all)
    return [file for file in session.files.names if is_lmdb(file)] if is_labelled else []


def read(session: SessionView, files: list[str]) -> Labels:
    # Protobuf writers may leave out a field that has its default value, 0.
    rows = label_rows(
        {
            "source": file,
            "image": f"{file}/{frame.stem}",
            "kind": Kind.CLASS.value,
            "label_index": frame.stored_label or 0,
        }
        for file in files
        for frame in session.frames.all
        if frame.file.startswith(f"{file}/")
    )
    return Labels(rows, declared_names(session))


FORMAT = LabelFormat(find, read, is_fallback=True)
