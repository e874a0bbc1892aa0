"""Finds a product's image address and variant SKUs among its cells. Neither becomes a pair."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.catalogue.schema import PropertySchema
from rulegen.catalogue.splitting import split_cell
from rulegen.text.normalisation import normalise_column_name

_IMAGE_NAME_PATTERN = re.compile(
    r"image|img|photo|picture|^pic|thumbnail|^media|bild|图片|主图|图像"
)
_SECONDARY_IMAGE_NAME_PATTERN = re.compile(
    r"additional|other|variant|variation|swatch|small|thumb|gallery|brand|logo|[2-9]"
)
_SKU_NAME_PATTERN = re.compile(
    r"(?:variants?|variations?|child|product|item|seller)?sku(?:s|ids?|codes?)?(?:sku)?"
    r"|outerid|defaultcode|货号|商品货号|商家编码|sku编码"
)
# An address may contain commas, so a comma ends it only before another address or a space.
_URL_PATTERN = re.compile(
    r"""(?:https?:)?//(?:(?![,;~](?:https?:|//|\s|$))[^\s"'|<>\\\]}])++""", re.IGNORECASE
)
_IMAGE_PATH_PATTERN = re.compile(r"(?i)\.(?:jpe?g|png|gif|webp|avif|svg)$")
_MAX_IMAGE_CELL_LENGTH = 4000
_SKU_LIST_SCHEMA = PropertySchema(separators=["|", "、", ",", ";", "\n"], number_lists=True)


def extract_image_url(cell: str) -> str:
    """Return the first URL in `cell`, or else a leading image file path, or an empty string."""
    cell = cell[:_MAX_IMAGE_CELL_LENGTH].replace("\\/", "/")
    if match := _URL_PATTERN.search(cell):
        return match[0]
    path = re.split(r"[,;|]", cell, maxsplit=1)[0].strip(" [\"']")
    return path if _IMAGE_PATH_PATTERN.search(path) else ""


@lru_cache(20_000)
def get_image_column_rank(name: str) -> int:
    """Return 1 if the column `name` holds the main image, 2 for other images, and otherwise 0."""
    key = normalise_column_name(name)
    if not _IMAGE_NAME_PATTERN.search(key):
        return 0
    return 2 if _SECONDARY_IMAGE_NAME_PATTERN.search(key) else 1


@lru_cache(20_000)
def is_sku_column(name: str) -> bool:
    """Return whether the column `name` holds the SKUs of a product or of its variants."""
    return bool(_SKU_NAME_PATTERN.fullmatch(normalise_column_name(name)))


class CellFinder:
    """Finds cells of `cell_lists`, the cells of each row, by testing each distinct name once."""

    def __init__(self, cell_lists: pa.ListArray) -> None:
        self.row_count = len(cell_lists)
        self._cell_lists = cell_lists
        self._encoded_names = cell_lists.flatten().field("property").dictionary_encode()
        self.names: list[str] = self._encoded_names.dictionary.to_pylist()

    def find_cells(self, is_selected: Callable[[str], bool]) -> list[tuple[int, str, str]]:
        """Return the row index, name and value of each cell whose name satisfies `is_selected`."""
        name_mask = np.array(list(map(is_selected, self.names)), bool)
        if not name_mask.any():
            return []
        indices = np.flatnonzero(name_mask[self._encoded_names.indices.to_numpy()])
        columns = [
            pc.list_parent_indices(self._cell_lists).take(indices),
            *self._cell_lists.flatten().take(indices).flatten(),
        ]
        return list(zip(*(column.to_pylist() for column in columns), strict=True))


def collect_references(
    cells: CellFinder, image_urls: dict[int, str], skus: dict[int, list[str]]
) -> tuple[pa.Array, pa.Array]:
    """Return the image address and the list of SKUs of each row of `cells`.

    `image_urls` and `skus` hold, by row index, those that a reader supplied. They take precedence
    over the cells.
    """
    image_urls = dict(image_urls)
    for row_index, _, cell in (
        *cells.find_cells(lambda name: get_image_column_rank(name) == 1),
        *cells.find_cells(lambda name: get_image_column_rank(name) == 2),
    ):
        if row_index not in image_urls and (url := extract_image_url(cell)):
            image_urls[row_index] = url
    cell_skus: dict[int, list[str]] = {}
    for row_index, _, cell in cells.find_cells(is_sku_column):
        items = filter(None, split_cell(cell, _SKU_LIST_SCHEMA))
        cell_skus.setdefault(row_index, []).extend(items)
    sku_lists = {index: sorted(set(items)) for index, items in (cell_skus | skus).items()}
    row_indices = range(cells.row_count)
    return (
        pa.array(map(image_urls.get, row_indices), pa.string()),
        pa.array([sku_lists.get(index, ()) for index in row_indices], pa.list_(pa.string())),
    )
