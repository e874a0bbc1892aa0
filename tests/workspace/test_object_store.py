"""A workspace on an S3-compatible object store."""

import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from rulegen.errors import WorkspaceError
from rulegen.io.atomic import open_atomic
from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import (
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    read_links,
    write_jsonl,
)


@pytest.fixture(scope="module")
def bucket():
    """Yield the file system of a mock S3 server on loopback, with the bucket `shop`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        file_system = S3FileSystem(use_listings_cache=False)
        file_system.mkdir("shop")
        yield file_system
    server.stop()


def test_consecutive_runs_on_an_object_store(
    bucket, first_run, sample_catalogue_path, postgres_url, monkeypatch, tmp_path
):
    cli = CliRunner("s3://shop/workspace")
    bucket.put_file(sample_catalogue_path, "shop/catalogue.jsonl")
    assert "RULEGEN_STORE_URL" in cli.expect_error("run", "s3://shop/catalogue.jsonl")
    monkeypatch.setenv("RULEGEN_STORE_URL", postgres_url)
    cli.run("s3://shop/catalogue.jsonl", "--run-id=first")
    assert cli.rules() == first_run.rules()

    cli("approve", *cli.get_rule_ids(WOOL))
    new_products = make_unlabelled_products(range(1000, 1030))
    cli(
        "apply",
        write_jsonl(tmp_path / "new.jsonl", new_products),
        "--output",
        "s3://shop/links.csv",
    )
    bucket.get_file("shop/links.csv", tmp_path / "links.csv")
    assert set(read_links(tmp_path / "links.csv")) == {
        (product["id"], "Winter") for product in new_products if predict_scenes([WOOL], product)
    }

    cli.run("s3://shop/catalogue.jsonl", "--run-id=second")
    assert b"the last run" in bucket.cat("shop/workspace/runs/second/report.html")
    cli("scene", "rename", "Winter", "Cold")
    product_id = next(product["id"] for product in make_products() if "Winter" in product["scenes"])
    assert "Cold: yes. The catalogue links it." in cli("explain", product_id).out
    cli("runs", "prune", "--keep=1")
    assert all(
        name.startswith("shop/workspace/runs/second/") for name in bucket.find("shop/workspace")
    )


def test_a_failed_write_leaves_the_old_object(bucket):
    bucket.pipe("shop/file", b"old")
    with pytest.raises(WorkspaceError), open_atomic("s3://shop/file") as file:
        file.write(b"half")
        raise OSError("broken")
    assert bucket.cat("shop/file") == b"old"
