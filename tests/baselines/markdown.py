"""Parses the tables that the harnesses print."""


def parse_table(text):
    """Return the rows of the one Markdown table in `text`, each as a dict by column title."""
    lines = [line for line in text.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]
