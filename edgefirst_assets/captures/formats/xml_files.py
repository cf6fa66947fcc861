"""XML label files, whose entities are never expanded."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from edgefirst_assets.captures.files.session_files import as_text
from edgefirst_assets.captures.findings import UnreadableFileError


def parse_xml(file: str, content: bytes, root_tag: str) -> Element:
    """Return the root element, with namespaces removed from all tags."""
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except ParseError as error:
        as_text(file, content)  # a wrong encoding is the likelier cause, and this raises with its remedy
        raise UnreadableFileError(file, f"It is not valid XML: {error}", line=error.position[0]) from error
    except DefusedXmlException as error:
        raise UnreadableFileError(file, "It declares XML entities, which are not expanded") from error
    except (ValueError, LookupError) as error:
        raise UnreadableFileError(file, "It declares an encoding that cannot be read. Use UTF-8") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != root_tag:
        raise UnreadableFileError(file, f"Its root element is not <{root_tag}>")
    return root


def text_at(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def children_of(element: Element) -> dict[str, object]:
    """Map each child's tag to its text or, if it has none, to whether it has children or attributes."""
    return {child.tag: (child.text or "").strip() or bool(len(child) or child.attrib) for child in element}
