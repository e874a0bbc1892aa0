"""The fixture that prepares a catalogue for the tests of this package."""

from functools import cached_property

import pytest

from rulegen.catalogue.preparation import prepare_catalogue
from rulegen.config.catalogue import CatalogueSettings
from rulegen.rules.pair import Pair


class PreparedCatalogueView:
    """A view of a `PreparedCatalogue` that represents pairs as strings, for assertions."""

    def __init__(self, prepared):
        self.prepared, self.summary, self.recipe = prepared, prepared.summary, prepared.schema
        self.rows = {count.reason: count.rows for count in self.summary.rows}

    @cached_property
    def products(self):
        return {row["id"]: row for row in self.prepared.products.toArrow().to_pylist()}

    @cached_property
    def pair_texts(self):
        rows = self.prepared.vocabulary.toArrow().to_pylist()
        return {row["id"]: str(Pair(row["kind"], row["property"], row["value"])) for row in rows}

    def pairs(self, product_id):
        return {self.pair_texts[pair_id] for pair_id in self.products[product_id]["pairs"]}

    def values(self, product_id):
        return {text for text in self.pairs(product_id) if "=" in text}

    def scenes(self, product_id):
        return set(self.products[product_id]["scenes"])

    def learned_from(self):
        """Return everything that learning depends on: the products and the bin edges."""
        products = {product_id: row | {"title": None} for product_id, row in self.products.items()}
        return products, {
            name: schema.cuts for name, schema in self.recipe.properties.items() if schema.cuts
        }


@pytest.fixture(scope="session")
def read(spark, tmp_path_factory):
    """Return a function that prepares a file's text or bytes, or any other source."""

    def prepare_source(source, name="shop.csv", recipe=None, engine=spark, **settings):
        directory = tmp_path_factory.mktemp("shop")
        if isinstance(source, bytes) or (
            isinstance(source, str) and not source.startswith("table:")
        ):
            content, source = source, directory / name
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        return PreparedCatalogueView(
            prepare_catalogue(engine, source, CatalogueSettings(**settings), directory, recipe)
        )

    return prepare_source
