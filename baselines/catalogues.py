"""Benchmark catalogues. Each is prepared once, so that every method gets the same pairs."""

import gzip
import hashlib
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from rulegen.catalogue.sample import Sample
from rulegen.config import Settings
from rulegen.console import print_status
from rulegen.rules.history import RuleHistory
from rulegen.rules.products import get_labelled_mask
from rulegen.workspace import Run, artifacts

TRAIN_FILE = "train.jsonl.gz"
UNLABELLED_FILE = "unlabelled.jsonl.gz"
TEST_FILE = "test.jsonl.gz"


@dataclass(frozen=True)
class PreparedCatalogue:
    directory: Path

    @property
    def run_directory(self) -> Path:
        """The directory of a run that has prepared the training and unlabelled products."""
        return self.directory / "run"

    @property
    def test_path(self) -> Path:
        return self.directory / "test.parquet"

    @cached_property
    def sample(self) -> Sample:
        return Sample.from_bytes((self.run_directory / artifacts.SAMPLE).read_bytes())

    def read_test_products(self) -> pa.Table:
        """Return the labelled test products."""
        products = pq.read_table(self.test_path).combine_chunks()
        return products.filter(get_labelled_mask(products))

    def compute_digest(self) -> str:
        """Return a hash of the sample's sizes and pairs, independent of order and file format."""
        sample = self.sample
        values = [sample.pair_matrix.shape, sample.pair_matrix.nnz, sample.links.nnz]
        values += sorted(pair.id() for pair in sample.pairs)
        return hashlib.blake2b(repr(values).encode(), digest_size=6).hexdigest()


def ensure_prepared(catalogue: Path, output_directory: Path) -> PreparedCatalogue:
    """Prepare the directory `catalogue` in `output_directory`, unless that is already done."""
    prepared = PreparedCatalogue(output_directory / "prepared" / catalogue.name)
    if not prepared.directory.exists():
        print_status(f"Preparing {catalogue.name}")
        prepared.directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
            incomplete = PreparedCatalogue(Path(temporary_directory, "prepared"))
            _write_prepared_files(catalogue, incomplete, Path(temporary_directory))
            incomplete.directory.rename(prepared.directory)
    return prepared


def join_training_files(catalogue: Path, output_directory: Path) -> Path:
    """Write the labelled and unlabelled products of `catalogue` to one file. Return its path."""
    paths = [catalogue / name for name in (TRAIN_FILE, UNLABELLED_FILE)]
    contents = (gzip.decompress(path.read_bytes()) + b"\n" for path in paths if path.exists())
    joined_path = output_directory / f"{catalogue.name}.jsonl"
    joined_path.write_bytes(b"".join(contents))
    return joined_path


def _write_prepared_files(
    catalogue: Path, prepared: PreparedCatalogue, temporary_directory: Path
) -> None:
    """Run the prepare stage on `catalogue`, then prepare its test file with the same schema."""
    # Worker processes import this module, and their measured memory must not include Spark.
    from rulegen.catalogue.preparation import prepare_catalogue
    from rulegen.io.spark import get_spark_session
    from rulegen.pipeline.stages.prepare import prepare_run

    settings = Settings()
    training_path = join_training_files(catalogue, temporary_directory)
    run = Run("suite", UPath(prepared.run_directory), str(training_path), settings)
    run.save(artifacts.HISTORY, RuleHistory())
    prepare_run(run)
    test_catalogue = prepare_catalogue(
        get_spark_session(settings.spark),
        str(catalogue / TEST_FILE),
        settings.catalogue,
        UPath(temporary_directory, "staging"),
        run.load(artifacts.SCHEMA),
    )
    pq.write_table(test_catalogue.products.toArrow(), prepared.test_path)
