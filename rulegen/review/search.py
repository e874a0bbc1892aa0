"""Text search over product titles and rules, which ignores case, width and accents."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.text.normalisation import normalise_text

# Only the marks of Latin, Greek and Cyrillic letters: those of other scripts distinguish words.
_ACCENT_PATTERN = "[\u0300-\u036f]"
_LETTER_FOLDS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
_LETTER_TABLE = str.maketrans(_LETTER_FOLDS)
_HAN_SPACE_PATTERN = re.compile(r"(?<=[\u4e00-\u9fff]) | (?=[\u4e00-\u9fff])")


class TitleSearch:
    """Substring search over a column of titles."""

    def __init__(self, titles: pa.Array | pa.ChunkedArray) -> None:
        self._folded_titles = _fold_titles(titles)

    def find_rows(self, text: str) -> np.ndarray:
        """Return the ascending indices of the titles that contain every word of `text`."""
        rows, titles = np.arange(len(self._folded_titles)), self._folded_titles
        for word in _fold_titles(pa.array([text]))[0].as_py().split():
            mask = pc.match_substring(titles, word).to_numpy(zero_copy_only=False)
            rows, titles = rows[mask], titles.filter(mask)
        return rows


def build_search_text(text: str) -> str:
    """Return the form of `text` in which the results of `split_query` are substrings.

    Chinese is typed without spaces, so those beside Chinese characters are removed.
    """
    return _HAN_SPACE_PATTERN.sub("", " ".join(split_query(text)))


def split_query(query: str) -> list[str]:
    """Return the folded words of `query`."""
    decomposed = unicodedata.normalize("NFKD", normalise_text(query))
    return re.sub(_ACCENT_PATTERN, "", decomposed).translate(_LETTER_TABLE).split()


def _fold_titles(titles: pa.Array | pa.ChunkedArray) -> pa.Array:
    titles = pa.chunked_array(titles).cast(pa.large_string()).fill_null("").combine_chunks()
    is_non_ascii = pc.invert(pc.string_is_ascii(titles))
    folded = pc.utf8_lower(pc.utf8_normalize(titles.filter(is_non_ascii), "NFKD"))
    folded = pc.replace_substring_regex(folded, _ACCENT_PATTERN, "")
    for letter, replacement in _LETTER_FOLDS.items():
        folded = pc.replace_substring(folded, letter, replacement)
    return pc.replace_with_mask(pc.ascii_lower(titles), is_non_ascii, folded)
