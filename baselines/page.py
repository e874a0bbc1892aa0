"""Formats Markdown tables, and writes them into the marked sections of a page."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def fill_sections(page_path: Path, sections: Mapping[str, str]) -> None:
    """Replace the text between `<!-- name -->` and `<!-- /name -->` for each of `sections`.

    A section that the page lacks is appended.
    """
    text = page_path.read_text(encoding="utf-8") if page_path.exists() else ""
    for name, content in sections.items():
        section = f"<!-- {name} -->\n\n{content}\n\n<!-- /{name} -->"
        if match := re.search(f"<!-- {name} -->.*?<!-- /{name} -->", text, re.DOTALL):
            text = text.replace(match[0], section)
        else:
            text += f"\n## {name.capitalize()}\n\n{section}\n"
    page_path.parent.mkdir(parents=True, exist_ok=True)
    page_path.write_text(text, encoding="utf-8")


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def format_number(value: float | None, decimals: int = 3) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
