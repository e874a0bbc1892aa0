"""Size limits for input files. Each is far above the size of real catalogues."""

MAX_CELL_LENGTH = 1_000_000
"""In characters."""
MAX_LINE_LENGTH = 16_000_000
"""In characters."""
MAX_PROPERTY_NAME_LENGTH = 1_000
"""In characters. A name is repeated for each of its values and nested keys."""
MAX_COLUMN_COUNT = 10_000
"""Applies to the columns of a table, and to the properties of a catalogue."""
MAX_PAIRS_PER_PRODUCT = 30_000
"""Each of `MAX_COLUMN_COUNT` columns gives a value and a "has" pair, besides words and lists."""
MAX_SCENE_COUNT = 20_000
MAX_SCENE_LENGTH = 200
"""In characters, for a name that a reviewer types."""
MAX_NESTING_DEPTH = 8
MAX_WORKBOOK_BYTES = 2**30
"""The decompressed size. A workbook is loaded into memory."""
MAX_SHEET_CELL_COUNT = 50_000_000
MAX_JSON_LIST_BYTES = 2**28
"""The size of a file that is one JSON array, which is also loaded into memory."""
MAX_COMPRESSION_RATIO = 500
"""Decompressed size / compressed size. Catalogues reach about 30."""
COMPRESSION_RATIO_EXEMPT_BYTES = 64 * 2**20
"""`MAX_COMPRESSION_RATIO` does not apply up to this decompressed size."""
