"""Parses a page into an ElementTree."""

from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

VOID_TAGS = {"br", "col", "hr", "img", "input", "link", "meta", "wbr"}


def parse_html(html: str) -> Element:
    """Return the root of `html`, in which every element that is not void must be closed."""
    parser = _TreeParser()
    parser.feed(html)
    return parser.builder.close()


def get_text(element: Element) -> str:
    """Return all text in `element`, with single spaces between its words."""
    return " ".join("".join(element.itertext()).split())


class _TreeParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag in VOID_TAGS:
            self.builder.end(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in VOID_TAGS:
            self.builder.end(tag)

    def handle_data(self, data: str) -> None:
        self.builder.data(data)
