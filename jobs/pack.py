"""python jobs/pack.py FILE.tar: rulegen and its libraries, for `spark-submit --archives`.

The files are those installed here, so that the executors run the same versions as the driver.
"""

import argparse
import tarfile
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import rulegen

# Large, and of no use to an executor. Spark gives it pyspark itself.
DRIVER_ONLY = {
    "alembic",
    "duckdb",
    "fastapi",
    "fasttext-community",
    "great-expectations",
    "matplotlib",
    "mlxtend",
    "pysail",
    "pyspark",
    "torch",
    "uvicorn",
}


def iter_dependencies(name: str, visited_names: set[str]) -> Iterator[Distribution]:
    """Yield the transitive dependencies of `name` that are not in `visited_names`, adding them."""
    for requirement in map(Requirement, distribution(name).requires or []):
        dependency_name = canonicalize_name(requirement.name)
        is_applicable = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if is_applicable and dependency_name not in visited_names:
            visited_names.add(dependency_name)
            yield distribution(dependency_name)
            yield from iter_dependencies(dependency_name, visited_names)


def write_archive(output_path: Path) -> None:
    """Write rulegen and the dependencies that executors need to the tar file `output_path`."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    # Not compressed: every executor of every job unpacks it.
    with tarfile.open(output_path, "w", dereference=True, format=tarfile.GNU_FORMAT) as archive:
        archive.add(Path(rulegen.__file__).parent, "rulegen")
        for library in iter_dependencies("rulegen", set(DRIVER_ONLY)):
            for file in library.files or []:
                if not {"..", "tests"} & set(file.parts) and Path(file.locate()).exists():
                    archive.add(file.locate(), str(file))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="FILE.tar")
    output_path = parser.parse_args().output
    if output_path.suffix != ".tar":
        parser.error("The file name must end in .tar, from which Spark infers the format.")
    write_archive(output_path)
    print(f"Wrote {output_path} ({output_path.stat().st_size / 1e6:,.0f} MB).")
