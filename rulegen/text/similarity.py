"""Finds the known name that a user probably meant."""

import difflib
from collections.abc import Iterable

from rulegen.text.normalisation import normalise_text


def find_similar_names(
    name: str, candidates: Iterable[str], max_count: int = 1, min_similarity: float = 0.6
) -> list[str]:
    """Return up to `max_count` of `candidates` that resemble `name`, the most similar first.

    Names are compared after `normalise_text`. `min_similarity` is difflib's ratio, from 0 to 1.
    """
    names_by_key = {normalise_text(candidate): candidate for candidate in candidates}
    keys = difflib.get_close_matches(normalise_text(name), names_by_key, max_count, min_similarity)
    return [names_by_key[key] for key in keys]
