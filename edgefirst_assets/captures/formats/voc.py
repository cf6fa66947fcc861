"""Pascal VOC XML: a file for each image, with corners in pixels that are taken as written."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.classnames import declared_names
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.values import flag, number, optional_number
from edgefirst_assets.schema import Kind

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MARKS = ("<annotation>", "<annotation ")


def find(session: SessionView) -> list[str]:
    """A damaged file among VOC files is one of them, so that it gets its finding."""
    files = session.files.with_suffix([".xml"])
    if not any(_is_voc(session, file) for file in files):
        return []
    return [file for file in files if session.frames.has(without_suffix(file)) or _is_voc(session, file)]


def _is_voc(session: SessionView, file: str) -> bool:
    try:
        content = session.files.rough_text(file)
    except UnreadableFileError:
        return False
    return any(mark in content for mark in _MARKS) or (
        not content and session.frames.has(without_suffix(file))
    )


def read(session: SessionView, files: list[str]) -> Labels:
    rows = label_rows(record for file in files for record in _records(session, file))
    return Labels(rows, declared_names(session), only_declared=True)


def _records(session: SessionView, file: str) -> Iterator[dict[str, Any]]:
    frame: dict[str, Any] = {"source": file, "image": without_suffix(file)}
    try:
        root = _parse(session, file)
        # The name inside often outlives a renaming, so the file's own name comes first.
        if not session.frames.has(frame["image"]):
            frame["image"] = _text(root, "filename") or frame["image"]
        frame["declared_width"] = optional_number(_text(root, "size/{*}width"))
        frame["declared_height"] = optional_number(_text(root, "size/{*}height"))
    except UnreadableFileError as error:
        yield frame | {"fault": error.cause, "line": error.line, "fault_code": Code.UNREADABLE_FILE.name}
        return
    except ValueError as error:
        yield frame | {"fault": f"Its size is malformed ({error})"}
        return
    yield frame
    for position, element in enumerate(root.iterfind("{*}object"), 1):
        try:
            yield frame | _object(element)
        except ValueError as error:
            yield frame | {"fault": f"Object {position} is malformed ({error})"}


def _parse(session: SessionView, file: str) -> Element:
    content = session.files.read(file)
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except ParseError as error:
        raise UnreadableFileError(file, f"It is not valid XML: {error}", line=error.position[0]) from error
    except DefusedXmlException as error:
        raise UnreadableFileError(file, "It declares XML entities, which are not expanded") from error
    except (ValueError, LookupError) as error:
        raise UnreadableFileError(file, "It declares an encoding that cannot be read. Use UTF-8") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise UnreadableFileError(file, "Its root element is not <annotation>")
    return root


def _text(element: Element, path: str) -> str:
    return element.findtext(f"{{*}}{path}", "").strip()


def _object(element: Element) -> dict[str, Any]:
    corners = [_text(element, f"bndbox/{{*}}{corner}") for corner in _CORNERS]
    if "" in corners:
        raise ValueError(f"it has no <{_CORNERS[corners.index('')]}> in a <bndbox>")
    left, top, right, bottom = map(number, corners)
    difficult = flag(_text(element, "difficult"))
    return {
        "kind": Kind.OBJECT.value,
        "label": _text(element, "name"),
        "left": left,
        "top": top,
        "width": right - left,
        "height": bottom - top,
        "ignore": difficult,
        "difficult": difficult,
    }


FORMAT = LabelFormat(find, read)
