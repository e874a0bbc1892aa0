"""Shops that export their products, and import files as each vendor describes its importer.

A shop's state is the rows of its export. The importers share no code with rulegen.
"""

import csv
import json
import re
from itertools import groupby


def read_records(path, encoding="utf-8"):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file, strict=True))


def split_list(cell, pattern):
    return [item.strip() for item in re.split(pattern, cell) if item.strip()]


class SimulatedShop:
    """`products` are tuples of a number, a title, a fabric and the values of the scene field."""

    id_column = ""

    def __init__(self, products):
        self.rows = [row for product in products for row in self.build_rows(*product)]

    def get_row(self, product_id):
        return next(row for row in self.rows if row[self.id_column] == product_id)

    def write_export(self, path):
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self.rows)
        return path


class ShopifyShop(SimulatedShop):
    id_column = "Handle"
    METAFIELD = "Occasion (product.metafields.custom.occasion)"

    def __init__(self, products, scene_column="Tags"):
        self.scene_column = scene_column
        self.separator = "; " if scene_column == self.METAFIELD else ", "
        super().__init__(products)

    def build_rows(self, number, title, fabric, values):
        blank = dict.fromkeys(["Title", "Vendor", "Type", "Tags", "Status", self.METAFIELD], "")
        blank |= dict.fromkeys(["Option1 Name", "Option1 Value", "Variant Price", "Image Src"], "")
        blank = {"Handle": str(number)} | blank
        product = {"Title": title, "Vendor": fabric, "Tags": "kept", "Option1 Name": "Size"}
        product |= {"Status": "draft" if number % 2 else "active", "Image Src": "https://a.test/1"}
        product[self.scene_column] = self.separator.join(values)
        yield blank | product | {"Option1 Value": "S", "Variant Price": "10.00"}
        yield blank | {"Option1 Value": '12" , wide', "Variant Price": "12.50"}
        yield blank | {"Image Src": "https://a.test/2"}

    def get_values(self, product_id):
        return split_list(self.get_row(product_id)[self.scene_column], self.separator[0])

    def set_fabric(self, product_id, fabric):
        self.get_row(product_id)["Vendor"] = fabric

    def import_file(self, path):
        """A missing column keeps its value, and a blank cell erases it."""
        for handle, group in groupby(read_records(path), lambda record: record["Handle"]):
            records = list(group)
            assert records[0]["Title"], "Shopify requires a title."
            self.get_row(handle).update({"Status": "active"} | records[0])
            # A variant whose option value is not in the file is deleted.
            options = {"", *(record.get("Option1 Value") for record in records)}
            self.rows = [
                row
                for row in self.rows
                if row["Handle"] != handle or row["Option1 Value"] in options
            ]


class MatrixifyShop(ShopifyShop):
    def import_file(self, path):
        for record in read_records(path, "utf-8-sig"):
            row = self.get_row(record.pop("Handle"))
            assert record.pop("Command") == "UPDATE"
            if "Tags" in record:
                old_tags, tags = split_list(row["Tags"], ","), split_list(record.pop("Tags"), ",")
                results = {
                    "MERGE": old_tags + [tag for tag in tags if tag not in old_tags],
                    "DELETE": [tag for tag in old_tags if tag not in tags],
                    "REPLACE": tags,
                }
                row["Tags"] = ", ".join(results[record.pop("Tags Command", "REPLACE")])
            for column, cell in record.items():
                if column == "Metafield: custom.occasion [list.single_line_text_field]":
                    row[self.METAFIELD] = "; ".join(json.loads(cell or "[]"))
                else:
                    assert column in row
                    row[column] = cell


class WooCommerceShop(SimulatedShop):
    """With a German header. The scenes are tags, or else the global attribute Anlass."""

    id_column = "ID"
    ATTRIBUTE_COLUMNS = ("Attribut {} Name", "Attribut {} Wert(e)", "Attribut {} Global")

    def __init__(self, products, scene_column="Schlagwörter"):
        self.scene_column = scene_column
        super().__init__(products)

    def build_rows(self, number, title, fabric, values):
        cell = ", ".join(value.replace(",", "\\,") for value in values)
        row = {"ID": str(number), "Typ": "variable", "Artikelnummer": f"s{number}", "Name": title}
        row |= {"Übergeordnetes Produkt": "", "Regulärer Preis": "", "Marken": fabric}
        attributes = [("Größe", "S, M", "0")]
        if self.scene_column == "Anlass" and cell:
            attributes.append(("Anlass", cell, "1"))
        tags = "kept" if self.scene_column == "Anlass" else cell
        yield self._set_attributes(row | {"Schlagwörter": tags}, attributes)
        variation = {"ID": str(number + 5000), "Typ": "variation", "Artikelnummer": f"v{number}"}
        variation |= {"Übergeordnetes Produkt": f"s{number}", "Regulärer Preis": "10", "Marken": ""}
        yield self._set_attributes(row | variation | {"Schlagwörter": ""}, [("Größe", "S", "0")])

    def get_values(self, product_id):
        row = self.get_row(product_id)
        cells = row | {name: cell for name, cell, _ in self._get_attributes(row)}
        items = split_list(cells.get(self.scene_column, ""), r"(?<!\\),")
        return [item.replace("\\,", ",") for item in items]

    def set_fabric(self, product_id, fabric):
        self.get_row(product_id)["Marken"] = fabric

    def import_file(self, path):
        """Each column replaces its value. Any attribute replaces all of the product's."""
        for record in read_records(path):
            row = self.get_row(record["ID"])
            row |= {column: cell for column, cell in record.items() if "Attribut" not in column}
            if attributes := self._get_attributes(record):
                self._set_attributes(row, [attribute for attribute in attributes if attribute[1]])

    def _get_attributes(self, record):
        attributes = (
            tuple(record.get(column.format(number), "") for column in self.ATTRIBUTE_COLUMNS)
            for number in (1, 2, 3)
        )
        return [attribute for attribute in attributes if attribute[0]]

    def _set_attributes(self, row, attributes):
        for number, cells in enumerate([*attributes, ("", "", ""), ("", "", "")][:2], 1):
            for column, cell in zip(self.ATTRIBUTE_COLUMNS, cells, strict=True):
                row[column.format(number)] = cell
        return row


class MagentoShop(SimulatedShop):
    """The scenes are the multi-select `climate`, or else the categories."""

    id_column = "sku"

    def __init__(self, products, scene_column="climate"):
        self.scene_column = scene_column
        super().__init__(products)

    def build_rows(self, number, title, fabric, values):
        row = {"sku": str(number), "store_view_code": "", "attribute_set_code": "Top"}
        row |= {"product_type": "configurable", "name": title, "url_key": f"url-{number}"}
        row |= {"categories": "Root/Men", "material": fabric, "configurable_variations": ""}
        attributes = {"pattern": "Solid", "climate": "", "sale": "No"}
        if self.scene_column == "categories":
            row["categories"] = ",".join(values)
        else:
            attributes["climate"] = "|".join(values)
        row["additional_attributes"] = self._format_attributes(attributes)
        yield row | {"configurable_variations": f"sku={number}-S,size=S"}
        blank = dict.fromkeys(["categories", "material", "additional_attributes"], "")
        yield row | blank | {"store_view_code": "de", "name": "Jacke"}
        variant = {
            "sku": f"{number}-S",
            "product_type": "simple",
            "additional_attributes": "size=S",
        }
        yield row | blank | variant

    def get_values(self, product_id):
        row = self.get_row(product_id)
        if self.scene_column == "categories":
            return split_list(row["categories"], ",")
        return split_list(self._parse_attributes(row).get("climate", ""), r"\|")

    def set_fabric(self, product_id, fabric):
        self.get_row(product_id)["material"] = fabric

    def import_file(self, path):
        """Add/Update: an empty value is ignored, and categories are only added."""
        for record in read_records(path):
            assert not record["store_view_code"]
            assert record["product_type"]
            row = self.get_row(record["sku"])
            categories = split_list(f"{row['categories']},{record.pop('categories', '')}", ",")
            attributes = self._parse_attributes(row)
            for code, value in self._parse_attributes(record).items():
                if value:
                    attributes[code] = "" if value == "__EMPTY__VALUE__" else value
            row |= {column: cell for column, cell in record.items() if cell}
            row["categories"] = ",".join(dict.fromkeys(categories))
            row["additional_attributes"] = self._format_attributes(attributes)

    def _parse_attributes(self, record):
        entries = split_list(record.get("additional_attributes", ""), ",")
        return dict(entry.split("=", 1) for entry in entries)

    def _format_attributes(self, attributes):
        return ",".join(f"{code}={value}" for code, value in sorted(attributes.items()) if value)
