"""The `kernel` decorator: numba compilation with a cache keyed on all kernel sources.

numba's `cache=True` checks only the file of the cached function, so a kernel that calls an edited
kernel of another file would run stale code. Here any such edit selects a new cache directory. The
key holds no path, so installations with the same sources share their compiled code. numba's global
configuration is only read, which leaves other users of numba in the process unaffected.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from filelock import FileLock
from numba.core import caching, config
from numba.core.compiler_lock import global_compiler_lock

MAX_CACHE_DIRECTORIES = 10
"""The number of versions of the kernels to keep. The least recently used are deleted."""

_LOCK_TIMEOUT_SECONDS = 60
_PACKAGE_DIRECTORY = Path(__file__).parent
_KERNEL_IMPORT = b"from rulegen.jit import"
_CONSTANT_SOURCES = ("catalogue/sample.py", "rules/rule.py")
"""Files that have no kernel but define constants that numba compiles into kernels."""

_njit: Any = numba.njit
"""numba's type stubs lack the options that omit wrappers."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, in nopython mode and releasing the GIL.

    If no cache directory is writable, every process compiles it again.
    """
    dispatcher = _njit(nogil=True, no_cfunc_wrapper=True)(function)
    # numba raises RuntimeError if the locator has no directory.
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
        lock_path = Path(dispatcher._cache.cache_path, f"{function.__name__}.lock")
        dispatcher.compile = partial(_compile_with_lock, dispatcher.compile, lock_path)
    return cast(Function, dispatcher)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into the kernels that call it. Python code must not call it.

    It gets no wrapper for Python arguments, which is much of a function's compile time.
    """
    return cast(Function, _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


def compile_kernel(dispatcher: Any, *arguments: Any) -> None:
    """Compile the kernel `dispatcher` for the types of `arguments`, without calling it."""
    if hasattr(dispatcher, "compile"):  # With NUMBA_DISABLE_JIT, it is a plain function.
        dispatcher.compile(tuple(map(numba.typeof, arguments)))


def _compile_with_lock(
    compile_signature: Callable[[Any], Any], lock_path: Path, signature: Any
) -> Any:
    """Return `compile_signature(signature)`, after any other process has compiled the kernel.

    It is then loaded from the cache. Callers are locked before callees, so there is no deadlock.
    """
    with global_compiler_lock, ExitStack() as locks:
        # After a timeout, or on a file system without locks, both processes compile.
        with suppress(OSError, NotImplementedError):
            locks.enter_context(FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS))
        return compile_signature(signature)


def find_kernel_sources() -> list[Path]:
    """Return the files of the package that the compiled code depends on, in sorted order."""
    constant_paths = {_PACKAGE_DIRECTORY / name for name in _CONSTANT_SOURCES}
    return [
        path
        for path in sorted(_PACKAGE_DIRECTORY.rglob("[!.]*.py"))
        if path in constant_paths or _KERNEL_IMPORT in path.read_bytes()
    ]


@cache
def get_cache_directory() -> Path | None:
    """Return the cache directory of the current sources, or None if none can be written.

    It is created in the first writable one of `NUMBA_CACHE_DIR`, the user's cache directory and
    the package's `__pycache__`.
    """
    source_hash = _hash_kernel_sources()
    roots = [
        getattr(config, "CACHE_DIR", ""),
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111
        _PACKAGE_DIRECTORY / "__pycache__",
    ]
    for root in roots:
        # For a user with no home directory, os.path leaves "~" in place (and pathlib raises).
        if not root or str(root).startswith("~"):
            continue
        directory = Path(root, "rulegen-kernels", source_hash).absolute()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            # Tests for write access, and updates the modification time that eviction reads.
            tempfile.NamedTemporaryFile(dir=directory).close()
        except OSError:
            continue
        _evict_old_directories(directory)
        return directory
    return None


def _hash_kernel_sources() -> str:
    digest = hashlib.blake2b(numba.__version__.encode(), digest_size=8)
    for path in find_kernel_sources():
        digest.update(path.relative_to(_PACKAGE_DIRECTORY).as_posix().encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _evict_old_directories(current_directory: Path) -> None:
    """Delete the siblings of `current_directory` beyond `MAX_CACHE_DIRECTORIES`, oldest first."""
    # Another process may be deleting them too. One that still uses them only compiles again.
    with suppress(OSError):
        siblings = set(current_directory.parent.iterdir()) - {current_directory}
        newest_first = sorted(siblings, key=os.path.getmtime, reverse=True)
        for directory in newest_first[MAX_CACHE_DIRECTORIES - 1 :]:
            shutil.rmtree(directory, ignore_errors=True)


class _KernelCacheLocator(caching.InTreeCacheLocator):
    """Puts a kernel's cache files in `get_cache_directory()`, in a subdirectory for its module."""

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._module_name = py_func.__module__

    def get_cache_path(self) -> str:
        directory = get_cache_directory()
        if directory is None:
            raise PermissionError("No cache directory is writable.")
        return str(directory / self._module_name)


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_KernelCacheLocator]  # noqa: RUF012


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelCacheImpl
