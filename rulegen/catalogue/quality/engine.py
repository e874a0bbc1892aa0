"""Evaluates expectations on a data frame, with Great Expectations."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import pandas as pd

_DEFERRED_MODULE_NAMES = ("altair", "scipy.stats")
"""They are almost a third of the library's import time, and few expectations use them."""


@dataclass(frozen=True)
class Expectation:
    """A built-in expectation, such as `expect_column_median_to_be_between`, and its arguments."""

    type: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class ExpectationResult:
    passed: bool
    observations: Mapping[str, Any]
    """The library's `result`, with keys such as `observed_value` and `unexpected_count`."""
    error: str | None
    """The message of the exception, if the expectation could not be evaluated."""


@contextmanager
def import_library() -> Iterator[ModuleType]:
    """Yield Great Expectations, without analytics and warnings. The first import takes seconds."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with _defer_imports(_DEFERRED_MODULE_NAMES):
            import great_expectations
        yield great_expectations


class _DeferredModule(ModuleType):
    """A proxy that imports its module on the first use of an attribute.

    `importlib.util.LazyLoader` would load it at the next `import` statement.
    """

    def __getattr__(self, attribute: str) -> Any:
        self.unregister()
        return getattr(import_module(self.__name__), attribute)

    def unregister(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def _defer_imports(names: Sequence[str]) -> Iterator[None]:
    """Make an import of one of `names` inside the block return a proxy, unless it is loaded."""
    proxies = [_DeferredModule(name) for name in names]
    for proxy in proxies:
        sys.modules.setdefault(proxy.__name__, proxy)
    try:
        yield
    finally:
        for proxy in proxies:
            proxy.unregister()


def build_library_expectation(expectation: Expectation, index: int = 0) -> Any:
    """Return the library's object for `expectation`, tagged with its `index` in a suite.

    Raise the library's validation error, a `ValueError`, if an argument is invalid.
    """
    with import_library() as gx:
        expectation_class = gx.expectations.registry.get_expectation_impl(expectation.type)
        return expectation_class(**expectation.arguments, meta={"index": index})


def evaluate_expectations(
    frame: pd.DataFrame, expectations: Sequence[Expectation], result_format: str = "BASIC"
) -> list[ExpectationResult]:
    """Return the result of each of `expectations` on `frame`, from an ephemeral context.

    The `result_format` `COMPLETE` lists the index of every unexpected row.
    """
    if not expectations:
        return []
    with import_library() as gx:
        from great_expectations.data_context.types import base

        config = base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=base.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        context = gx.get_context(project_config=config, mode="ephemeral")
        batch = context.data_sources.add_pandas("catalogue").read_dataframe(frame)
        suite = [
            build_library_expectation(expectation, index)
            for index, expectation in enumerate(expectations)
        ]
        validation = batch.validate(
            gx.ExpectationSuite("catalogue", suite), result_format=result_format
        )
    # The order of the results is unspecified.
    results = {result.expectation_config.meta["index"]: result for result in validation.results}
    return [_convert_result(results[index]) for index in range(len(expectations))]


def _convert_result(result: Any) -> ExpectationResult:
    """Convert the library's `result`, which has one exception record, or one for each metric."""
    info = result.exception_info or {}
    records = [info] if "raised_exception" in info else info.values()
    messages = (record["exception_message"] for record in records if record["raised_exception"])
    return ExpectationResult(bool(result.success), result.result, next(messages, None))
