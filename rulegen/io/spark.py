"""The Spark session: the embedded Sail engine by default, or Apache Spark if configured."""

import atexit
import os
import re
import signal
import sys
import threading
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from upath import UPath

from rulegen.config.catalogue import SparkSettings
from rulegen.errors import SettingsError
from rulegen.io.paths import LOCAL_PROTOCOLS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_sessions: dict[SparkSettings, SparkSession] = {}
_GLOB_CHARACTER = r"[][*?{}]"
_exit_stack = ExitStack()

# Only Arrow tables pass between rulegen and Spark, never pandas frames.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def get_spark_session(settings: SparkSettings) -> SparkSession:
    """Return the session for `settings`. It is started on first use, and stopped at exit."""
    if settings not in _sessions:
        if settings.master and settings.remote:
            raise SettingsError("Set spark.master or spark.remote, not both.")
        if settings.remote:
            _sessions[settings] = _connect_session(settings.remote)
        # spark-submit starts Python with a gateway to its JVM, which already knows its master.
        elif settings.master or "PYSPARK_GATEWAY_PORT" in os.environ:
            _sessions[settings] = _start_jvm_session(settings.master)
        else:
            _sessions[settings] = _start_embedded_session()
        # Registered last, so that it runs before the libraries' exit handlers.
        atexit.unregister(_exit_stack.close)
        atexit.register(_exit_stack.close)
    return _sessions[settings]


def to_spark_path(path: UPath | Path | str, spark: SparkSession | None = None) -> str:
    """Return the URL by which `spark`, by default the embedded engine, reads or writes `path`.

    Raise `SettingsError` if `path` has a glob character and `spark` is not the embedded engine.
    """
    path = UPath(path)
    if path.protocol in LOCAL_PROTOCOLS:
        # A path without a scheme would resolve to the cluster's default file system.
        url = f"file://{Path(path.path).resolve().as_posix()}"
    else:
        # Hadoop supports S3 only as s3a, which the embedded engine accepts too.
        url = f"s3a://{path.path}" if path.protocol == "s3" else str(path)
    if spark is None or (spark is _sessions.get(SparkSettings()) and is_spark_connect(spark)):
        return re.sub(f"{_GLOB_CHARACTER}|%", lambda match: quote(match[0]), url)
    if match := re.search(_GLOB_CHARACTER, url):
        raise SettingsError(
            f"Apache Spark treats the '{match[0]}' in {path.path} as a glob pattern. "
            "Rename the directory."
        )
    return url


def is_spark_connect(session_or_frame: object) -> bool:
    """Return whether `session_or_frame` belongs to a Spark Connect client, and not to a JVM."""
    return ".connect." in type(session_or_frame).__module__


def _start_embedded_session() -> SparkSession:
    """Start a Sail server in this process, and return a session connected to it."""
    os.environ.setdefault("RUST_LOG", "off")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # A stage that runs again writes new files under old names.
    os.environ.setdefault("SAIL_PARQUET__FILE_STATISTICS_CACHE__TYPE", "none")
    os.environ.setdefault("SAIL_PARQUET__FILE_METADATA_CACHE__TYPE", "none")
    # Training can take longer than the default idle timeout of 15 minutes.
    os.environ.setdefault("SAIL_SPARK__SESSION_TIMEOUT_SECS", str(365 * 24 * 3600))
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    _exit_stack.callback(server.stop)
    assert server.listening_address
    # A proxy from the environment could not reach this machine's loopback.
    spark = _connect_session(f"sc://127.0.0.1:{server.listening_address[1]}", use_proxy=False)
    _restore_interrupt_handler(spark)
    return spark


def _restore_interrupt_handler(spark: SparkSession) -> None:
    """Replace the SIGINT handler with which the embedded server of `spark` shuts itself down.

    After a shutdown, each request of the client would be retried for about ten minutes.
    """
    handler = signal.getsignal(signal.SIGINT)
    if handler is not None and threading.current_thread() is threading.main_thread():
        spark.version  # noqa: B018 (a server that responds has installed its handler)
        signal.signal(signal.SIGINT, handler)


def _connect_session(url: str, use_proxy: bool = True) -> SparkSession:
    """Return a session of the Spark Connect server at `url`."""
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession

    channel = DefaultChannelBuilder(url, [("grpc.enable_http_proxy", int(use_proxy))])
    # The builder would set process-wide variables that turn a JVM session into a remote one.
    spark = SparkSession(channel)
    _exit_stack.callback(_stop_session, spark)
    return spark  # type: ignore[return-value]


def _start_jvm_session(master: str | None) -> SparkSession:
    """Return an Apache Spark session on `master`, or on spark-submit's master if it is None."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName("rulegen")
    if master:
        builder = builder.master(master)
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        builder = builder.config("spark.driver.memory", os.environ.get("SPARK_DRIVER_MEMORY", "3g"))
        builder = builder.config("spark.ui.showConsoleProgress", "false")
        builder = builder.config("spark.log.level", "ERROR")
    if master and master.startswith("local"):
        builder = builder.config("spark.ui.enabled", "false")
        builder = builder.config("spark.driver.host", "127.0.0.1")
        builder = builder.config("spark.driver.bindAddress", "127.0.0.1")
        builder = builder.config("spark.sql.shuffle.partitions", str(2 * (os.cpu_count() or 1)))
    try:
        spark = builder.getOrCreate()
    except PySparkRuntimeError as error:
        raise SettingsError(
            f"Apache Spark did not start: {error}\nIt needs Java 17 or later. "
            "Remove the setting spark.master to use the embedded engine, which needs none."
        ) from error
    _exit_stack.callback(_stop_session, spark)
    return spark


def _stop_session(spark: object) -> None:
    """Stop `spark`, ignoring errors: an unreachable server must not change the exit status."""
    with suppress(Exception):
        if is_spark_connect(spark):
            spark.client.set_retry_policies([])  # type: ignore[attr-defined]
        spark.stop()  # type: ignore[attr-defined]
