"""Learns short, reviewable rules that attach a shop's products to scenes.

project = rulegen.Project("rulegen-workspace")
project.run(products)
project.rules()
"""

from typing import TYPE_CHECKING, Any

from rulegen.errors import RulegenError

if TYPE_CHECKING:
    from rulegen.api.classifier import RuleClassifier
    from rulegen.api.project import Project

__all__ = ["Project", "RuleClassifier", "RulegenError"]


def __getattr__(name: str) -> Any:
    """Load the classes and `__version__` lazily, because every command imports this package."""
    if name == "Project":
        from rulegen.api.project import Project

        return Project
    if name == "RuleClassifier":
        from rulegen.api.classifier import RuleClassifier

        return RuleClassifier
    if name == "__version__":
        from importlib.metadata import version

        return version("rulegen")
    raise AttributeError(f"module 'rulegen' has no attribute {name!r}")
