"""Streams the products of a Google Merchant feed in RSS or Atom."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from lxml import etree
from pydantic_core import from_json, to_json

from rulegen.catalogue.readers.platforms.google import format_product_detail
from rulegen.catalogue.readers.tables import RecordTable
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.files import InputFile

_BLOCK_SIZE = 4096
_ITEM_TAGS_BY_ROOT = {"rss": "item", "RDF": "item", "feed": "entry"}
_GOOGLE_NAMESPACE = "base.google.com/"
_GOOGLE_NAMES = {"summary": "description", "content": "description"}
"""Google's name for each element of Atom that it accepts."""
_DETAIL_TAGS = ("section_name", "attribute_name", "attribute_value")


@contextmanager
def open_feed(file: InputFile) -> Iterator[RecordTable]:
    """Yield the feed in `file` as a table with a column for each element name.

    The XML is parsed once, and the records are spooled to a temporary file for further passes.
    """
    header: dict[str, str] = {"id": "", "title": ""}
    with TemporaryDirectory(prefix="rulegen-") as directory:
        spool_path = Path(directory) / "records.jsonl"
        with spool_path.open("wb") as spool:
            for record in iter_feed_records(file):
                header |= dict.fromkeys(record, "")
                if len(header) > limits.MAX_COLUMN_COUNT:
                    raise CatalogueError(
                        f"{file.name} has more than {limits.MAX_COLUMN_COUNT:,} element names, "
                        "which is the limit. Remove the elements that do not describe products."
                    )
                spool.write(to_json(record) + b"\n")

        def iter_records() -> Iterator[dict[str, str]]:
            with spool_path.open("rb") as spool:
                yield from (header | from_json(line) for line in spool)

        yield RecordTable(list(header), iter_records, "XML")


def iter_feed_records(file: InputFile) -> Iterator[dict[str, str]]:
    """Yield each item of the feed in `file`, as cells by element name.

    Raise CatalogueError if `file` is malformed, is not a feed, or has a DOCTYPE.
    """
    with file.path.open("rb") as stream:
        # Templates often emit whitespace before the declaration, which XML forbids.
        head = stream.read(_BLOCK_SIZE)
        offset = len(head) - len(head.lstrip())
        try:
            stream.seek(offset)
            item_tag = _find_item_tag(stream, file.name)
            stream.seek(offset)
            events = etree.iterparse(stream, remove_comments=True, remove_pis=True)
            for _, element in events:
                if _get_local_name(element) == item_tag:
                    yield _convert_item(element, file.name)
                    element.clear()
                    while element.getprevious() is not None:
                        del element.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise CatalogueError(
                f"{file.name} is not valid XML: {error.msg}. Fix it there, or export the "
                "feed again."
            ) from None


class _PrologTarget:
    """A parser target that records the root's tag, and stops at a DOCTYPE."""

    def __init__(self, file_name: str) -> None:
        self.file_name = file_name
        self.root_tag = ""

    def doctype(self, *_: object) -> None:
        """Raise CatalogueError. Only a DOCTYPE can declare entities, and none has been read yet."""
        raise CatalogueError(
            f"{self.file_name} has a DOCTYPE, which a product feed does not need. Entity expansion "
            "and external entities are refused. Remove the DOCTYPE, and write each entity's text "
            "in full."
        )

    def start(self, tag: str, _: object) -> None:
        self.root_tag = self.root_tag or tag.rpartition("}")[2]

    def close(self) -> None:
        pass


def _find_item_tag(stream: IO[bytes], file_name: str) -> str:
    """Return the tag of the products in `stream`, from its root, or raise CatalogueError."""
    target = _PrologTarget(file_name)
    parser = etree.XMLParser(target=target, resolve_entities=False)
    while not target.root_tag and (block := stream.read(_BLOCK_SIZE)):
        parser.feed(block)
    if not target.root_tag:
        parser.close()
    if item_tag := _ITEM_TAGS_BY_ROOT.get(target.root_tag):
        return item_tag
    raise CatalogueError(
        f"{file_name} is XML with the root <{target.root_tag}>, and not a Google Merchant feed in "
        "RSS or Atom. Export such a feed, or CSV."
    )


def _convert_item(item: Any, file_name: str) -> dict[str, str]:
    """Return the cells of `item`. Google's elements replace others with the same name."""
    google_values: dict[str, list[str]] = defaultdict(list)
    other_values: dict[str, list[str]] = defaultdict(list)
    for child in item:
        name = _get_local_name(child)
        is_google = _GOOGLE_NAMESPACE in child.tag
        values = google_values if is_google else other_values
        if name == "product_detail" and len(child):
            parts = {_get_local_name(part): (part.text or "").strip() for part in child}
            values[name].append(
                format_product_detail(*(parts.get(tag, "") for tag in _DETAIL_TAGS))
            )
        elif len(child) and name not in ("title", "description", *_GOOGLE_NAMES):
            for part in child:
                values[f"{name}.{_get_local_name(part)}"].append("".join(part.itertext()).strip())
        else:
            text = "".join(child.itertext()).strip() or child.get("href", "")
            values[name if is_google else _GOOGLE_NAMES.get(name, name)].append(text)
    record = {
        name: _join_values(name, texts) for name, texts in (other_values | google_values).items()
    }
    if not record.get("id"):
        raise CatalogueError(
            f"{file_name}, line {item.sourceline}: this item has no <g:id>. Give it one "
            "or remove it."
        )
    return record


def _join_values(name: str, texts: list[str]) -> str:
    """Return the `texts` of the repeated element `name` as one cell."""
    texts = list(dict.fromkeys(filter(None, texts)))
    if name == "product_detail" or len(texts) <= 1:
        return ",".join(texts)
    return (
        texts[0]
        if name in ("id", "title", "description")
        else json.dumps(texts, ensure_ascii=False)
    )


def _get_local_name(element: Any) -> str:
    return element.tag.rpartition("}")[2]
