"""Isolates the harnesses: virtual environments for peers, and environment variables."""

import os
import subprocess
import sys
from pathlib import Path


def ensure_virtual_environment(
    name: str, *requirements: str, base_python: str = sys.executable
) -> Path:
    """Return the interpreter of `.venv-<name>`, for a peer whose dependencies conflict with ours.

    The first call creates the environment from `base_python` and installs `requirements`.
    """
    directory = Path(__file__).parents[1] / f".venv-{name}"
    python, marker_path = directory / "bin" / "python", directory / requirements[0]
    if not marker_path.exists():
        subprocess.run([base_python, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker_path.touch()
    return python


def clear_rulegen_variables() -> None:
    """Unset every `RULEGEN_*` variable, so that a harness never uses a real workspace or store."""
    for name in [name for name in os.environ if name.startswith("RULEGEN_")]:
        del os.environ[name]
