"""How the package's loops are compiled: Numba's options, its cache, and the first-run notice."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, compiler, event, lowering
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering
from numba.extending import intrinsic, register_jitable

# Without the runtime (_nrt), a call does not count references to each array that it is passed.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls. It frees the GIL, and its caller allocates its arrays."""
    return _cached(function, _OPTIONS)


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, for a loop that makes arrays of its own."""
    return _cached(function, _OPTIONS | {"_nrt": True})


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step for the kernels in its own folder. Called from Python, it runs uncompiled."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def compact_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, with its loops neither unrolled nor vectorised.

    That suits many loops of a few turns each, and halves the time to compile them.
    """
    return _cached(function, _OPTIONS | {"pipeline_class": _CompactCompiler})


def compact(function: Callable[..., Any]) -> Any:
    """Like `inlined`, for a step of a `compact_kernel`."""
    return register_jitable(forceinline=True, pipeline_class=_CompactCompiler, **_OPTIONS)(function)


class _LowerForSize(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(NativeLowering):
    _name = "compact_lowering"
    lowering_class = _LowerForSize


class _CompactCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (line,) = super().define_pipelines()
        line.passes = [(_CompactLowering if p is NativeLowering else p, n) for p, n in line.passes]
        line.finalize()
        return [line]


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to bring `array.flat[place]` into the cache. The place may lie outside the array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, values[1:]
        )
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        reading_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *reading_data])

    return types.void(array, types.int64), build


def aligned_zeros(shape: int | tuple[Any, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two costs twice as much."""
    size = int(prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    # Numba watches only a kernel's own file, so after an upgrade it would keep the old steps and
    # constants from the files beside it. It names the cache after the function.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder can hold the cache, so each process compiles for itself.
        return njit(**options)(function)


@cache
def _digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


class Watcher(event.Listener):
    """Reports True when one of the package's loops starts to compile, and False when it is done."""

    def __init__(self, report: Callable[[bool], Any]) -> None:
        self.report, self.depth = report, 0

    def on_start(self, started: event.Event) -> None:
        self._descend(started, 1)

    def on_end(self, ended: event.Event) -> None:
        self._descend(ended, -1)

    def _descend(self, heard: event.Event, step: int) -> None:
        if heard.data["dispatcher"].py_func.__module__.startswith("fasttune."):
            self.depth += step
            if self.depth == max(step, 0):
                self.report(step > 0)

    def listening(self) -> AbstractContextManager[Any]:
        return event.install_listener("numba:compile", self)


@cache
def announce_compiling() -> None:
    """Say, once, why the first call is slow."""
    logging.getLogger("fasttune").warning(
        "Compiling fasttune's inner loops for this processor. It takes a few seconds, once."
    )


event.register("numba:compile", Watcher(lambda _: announce_compiling()))
