"""Compiles kernels ahead of their stage, and explains the delay if they are not in the cache."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

logger = logging.getLogger(__name__)


def precompile_kernels() -> None:
    """Compile hill climbing and the kernels of the measure stage, or load them from the cache.

    The training worker compiles the others meanwhile, and then loads hill climbing from the cache.
    """
    from rulegen.mining.hill_climbing import compile_climb_body
    from rulegen.rules.matching import RuleMatcher
    from rulegen.rules.pair import Pair
    from rulegen.rules.products import PRODUCT_SCHEMA
    from rulegen.rules.rule import Rule

    with announce_compilation():
        compile_climb_body()
        matcher = RuleMatcher([Rule("scene", (Pair("word", value="word"),))])
        matcher.count_matches(PRODUCT_SCHEMA.empty_table())


@contextmanager
def announce_compilation() -> Iterator[None]:
    """Log a notice, once per process, if numba compiles a function inside the block."""
    if "numba" not in sys.modules:
        yield
        return
    from numba.core import event

    class CompilationListener(event.Listener):
        def on_start(self, compile_event: Any) -> None:
            _log_notice_once()

        def on_end(self, compile_event: Any) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield


@cache
def _log_notice_once() -> None:
    logger.info("  Compiling for this machine, which takes some seconds. Later runs reuse it.")
