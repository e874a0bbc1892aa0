"""Stores each slow measurement as a JSON file, so that a table can span several invocations."""

import json
from pathlib import Path
from typing import Any


def save_measurement(directory: Path, name: str, measurement: Any) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.json").write_text(json.dumps(measurement, indent=1), encoding="utf-8")


def load_measurements(directory: Path) -> dict[str, Any]:
    """Return the measurements in `directory`, by name."""
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(directory.glob("*.json"))}
