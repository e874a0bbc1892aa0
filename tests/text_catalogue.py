"""A catalogue with descriptions, plurals, mixed units and mixed spellings of booleans."""

import json
import random

BOILERPLATE = "Free shipping on waterproof parcels over $50."
FILLER_WORDS = [f"{prefix}{suffix}" for prefix in ("ba", "ko", "mi", "ru") for suffix in "bdfgklmn"]


def build_product(index):
    """Return product `index`. A multiple of 3 is waterproof, and in Camping."""
    is_camping = index % 3 == 0
    filler = " ".join(random.Random(index).sample(FILLER_WORDS, 5))
    claim = "<b>Water</b>proof seams, 防水面料" if is_camping else "Soft linings"
    return {
        "id": f"p{index}",
        "title": ["Sandal", "Sandals", "Battery", "Batteries", "Dress"][index % 5],
        "attributes": {
            "Description": f"<p>{claim} with {filler}.</p><p>{BOILERPLATE}</p>",
            "Weight": f"{index % 7 + 1} kg" if index % 4 else f"{index % 7 + 1}000 g",
            "Vegan": ["Yes", "Yes", "true", "是", "No", "false"][index // 5 % 6],
        },
        "scenes": ["Camping" if is_camping else "Office"],
    }


def write_catalogue(path, products=None):
    """Write `products`, by default the first 120, to `path` as JSON Lines, and return `path`."""
    products = products or map(build_product, range(120))
    path.write_text("".join(json.dumps(product) + "\n" for product in products))
    return path
