"""Decorators that compile functions with numba, and cache their machine code safely.

Assigning an array to a slice, fancy indexing and broadcasting each add seconds of compilation, which loops do not.
"""

import fcntl
import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core.compiler_lock import global_compiler_lock

from flexray.storage.cache import get_cache_directory

__all__ = ["compiled", "inlined", "is_compiled", "vectorized"]

logger = logging.getLogger("flexray")

# All of LLVM's fast-math flags except those that assume no infinities and no NaNs.
_FAST_MATH_FLAGS = ("nsz", "arcp", "contract", "afn", "reassoc")


def _list_compiled_sources(source_directory: Path) -> set[Path]:
    """Return the files in `source_directory` that compile code, and the modules of flexray that they import."""
    paths = set()
    for path in source_directory.glob("*.py"):
        source = path.read_text(encoding="utf-8")
        if "flexray.compilation" not in source:
            continue
        paths.add(path)
        for module, name in re.findall(r"^from flexray\.([\w.]+) import (\w*)", source, re.MULTILINE):
            module_path = Path(__file__).parent.joinpath(*module.split("."))
            paths.add(module_path / f"{name}.py" if module_path.is_dir() else module_path.with_suffix(".py"))
    return {path for path in paths if path.is_file()}


@cache
def _get_code_cache_directory(source_directory: Path) -> Path:
    """Return a cache directory that is specific to the processor and to the compiled sources in `source_directory`.

    numba detects a change only in a function's own file, and not in the functions and constants that it uses. Also,
    processes on different processors can overwrite each other's code if they share a cache index.
    """
    processor = get_host_cpu_name() + get_host_cpu_features().flatten()
    digest = hashlib.sha256(processor.encode())
    for path in sorted(_list_compiled_sources(source_directory)):
        digest.update(path.read_bytes())
    return Path(os.environ.get("NUMBA_CACHE_DIR") or get_cache_directory()) / digest.hexdigest()[:16]


def is_compiled(function: Callable) -> bool:
    """Return whether the cache holds the machine code of `function`, from one of these decorators."""
    return _get_marker_path(cast(Any, function).py_func).exists()


def _get_marker_path(function: Callable) -> Path:
    """Return the file that shows `function` to be in the cache. Like numba's index, it depends on the source's time."""
    source_path = Path(function.__code__.co_filename)
    version = hashlib.sha256(f"{source_path} {source_path.stat().st_mtime} {numba.__version__}".encode()).hexdigest()
    return _get_code_cache_directory(source_path.parent) / f"{function.__name__}-{version[:16]}.compiled"


@cache
def _report_compilation() -> None:
    logger.info("Compiling for this type of processor, which takes up to a minute and is done only once")


def _compile_exclusively(compile_signature: Callable[[Any], Any], function: Callable, signature: Any) -> Any:
    """Call `compile_signature`. If another process is compiling `function`, first wait for it to fill the cache."""
    marker_path = _get_marker_path(function)
    # numba's own lock comes first. A thread that holds it may need the file lock, for a callee.
    with global_compiler_lock, ExitStack() as stack:
        if not marker_path.exists():
            _report_compilation()
            with suppress(OSError):  # without locks or write access, each process compiles for itself
                marker_path.parent.mkdir(parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context(marker_path.with_suffix(".lock").open("a")), fcntl.LOCK_EX)
        if marker_path.exists():
            stack.close()  # any number of processes can load at once
            return compile_signature(signature)
        entry_point = compile_signature(signature)
        with suppress(OSError):
            marker_path.touch()
        return entry_point


def _compile_function[Function: Callable](function: Function, **options: Any) -> Function:
    # numba reads its cache directory when a function is decorated, so the user's setting is restored afterwards.
    config = vars(numba.config)
    original_directory = config["CACHE_DIR"]
    config["CACHE_DIR"] = str(_get_code_cache_directory(Path(function.__code__.co_filename).parent))
    options["no_cfunc_wrapper"] = True
    try:
        dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    finally:
        config["CACHE_DIR"] = original_directory
    if options.get("cache") and not config["DISABLE_JIT"]:
        dispatcher.compile = partial(_compile_exclusively, dispatcher.compile, function)
    return cast(Function, dispatcher)


def compiled[Function: Callable](function: Function) -> Function:
    """Compile `function` on first use, and cache it on disk.

    The cache tracks only functions and constants from its own directory, and from modules that files there import.
    """
    return _compile_function(function, cache=True)


def vectorized[Function: Callable](function: Function) -> Function:
    """Compile and cache `function` with fast math, which lets its loops use SIMD instructions.

    Only Python may call it, and it may call no other compiled function. A callee is optimized again within its caller,
    so newly compiled and cached code would round differently, and one seed would give two results.
    """
    return _compile_function(function, cache=True, fastmath=set(_FAST_MATH_FLAGS))


def inlined[Function: Callable](function: Function) -> Function:
    """Compile a small `function` that is inlined into its callers, which must be compiled too.

    It runs without numba's reference counting, so it cannot allocate arrays.
    """
    return _compile_function(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)
