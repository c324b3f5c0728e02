"""Files that hold a tree: the one reader of XML, and the limit on nesting."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, ParseError, XMLParser, fromstring

from chordwalk.errors import InvalidFile, LimitExceeded
from chordwalk.spaces.linear import MAX_NESTING

_Node = TypeVar("_Node")


def parse_xml(text: str) -> Element:
    """The root. No external entity is fetched, and expat caps the expansion of internal ones."""
    try:
        root = fromstring(text.encode().lstrip(), XMLParser(encoding="utf-8"))
    except ParseError as error:
        raise InvalidFile(f"This is not well-formed XML: {error}.") from None
    require_shallow(root, iter)
    return root


def require_shallow(root: _Node, children: Callable[[_Node], Iterable[_Node]]) -> None:
    """What takes the tree next may recurse, and overflow the stack."""
    level = [root]
    for _ in range(MAX_NESTING):
        if not (level := [child for node in level for child in children(node)]):
            return
    raise too_deep()


def values_within(value: Any) -> Iterable[Any]:
    """The children of a value of JSON or TOML."""
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"The file is nested more than {MAX_NESTING} deep. Is a part left open?")
