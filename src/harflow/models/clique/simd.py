"""Explicit SIMD for numba: a tile of vector accumulators that stays in registers.

LLVM's automatic vectoriser does not block a convolution for registers, which is where its speed
is. These intrinsics do only that, in portable LLVM vectors. None of them checks bounds.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""Floats in one vector register."""
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
intrinsic: Any = numba.extending.intrinsic
Codegen = tuple[Any, Callable[..., Any]]


class Tile(types.Type):
    """`rows` vectors of `lanes` floats."""

    def __init__(self, rows: int, lanes: int) -> None:
        self.rows, self.lanes = rows, lanes
        self.vector = ir.VectorType(_FLOAT, lanes)
        self.block = ir.ArrayType(self.vector, rows)
        super().__init__(name=f"Tile({rows}, {lanes})")


@register_model(Tile)
class TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.block)


class _Emitter:
    """The few LLVM instructions that the intrinsics share."""

    def __init__(self, context: Any, builder: Any, tile: Tile) -> None:
        self.context, self.builder, self.tile = context, builder, tile

    def get_pointers(self, kind: Any, array: Any, start: Any, step: Any, item: Any) -> list[Any]:
        """Return a `item` pointer for each row: at `start`, `start + step`, and so on."""
        builder = self.builder
        data = self.context.make_array(kind)(self.context, builder, array).data
        offsets = [
            builder.add(start, builder.mul(step, step.type(i))) for i in range(self.tile.rows)
        ]
        return [builder.bitcast(builder.gep(data, [at]), item.as_pointer()) for at in offsets]

    def emit_splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.tile.vector(None), scalar, _INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT, self.tile.lanes)(None))

    def emit_fma(self, a: Any, b: Any, c: Any) -> Any:
        kind = ir.FunctionType(self.tile.vector, [self.tile.vector] * 3)
        name = f"llvm.fmuladd.v{self.tile.lanes}f32"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [a, b, c])

    def unpack_rows(self, tile: Any) -> list[Any]:
        return [self.builder.extract_value(tile, i) for i in range(self.tile.rows)]

    def pack_rows(self, rows: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, rows)


@intrinsic
def make_tile(_: Any, rows: Any, lanes: Any) -> Codegen:
    """Return a tile of zeros. Both arguments are tuples, whose lengths are known when compiling."""
    tile = Tile(len(rows), len(lanes))
    return tile(rows, lanes), lambda *_: tile.block(None)


@intrinsic
def load_tile(_: Any, tile: Any, array: Any, start: Any, step: Any) -> Codegen:
    """Return a tile shaped like `tile` whose row r is `array[start + r * step :]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        code = _Emitter(context, builder, tile)
        pointers = code.get_pointers(array, values[1], values[2], values[3], tile.vector)
        return code.pack_rows([builder.load(pointer, align=4) for pointer in pointers])

    return tile(tile, array, types.intp, types.intp), emit


@intrinsic
def store_tile(_: Any, tile: Any, array: Any, start: Any, step: Any) -> Codegen:
    """Write `tile` to the addresses from which `load_tile` reads."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        code = _Emitter(context, builder, tile)
        pointers = code.get_pointers(array, values[1], values[2], values[3], tile.vector)
        for row, pointer in zip(code.unpack_rows(values[0]), pointers, strict=True):
            builder.store(row, pointer, align=4)
        return context.get_dummy_value()

    return types.none(tile, array, types.intp, types.intp), emit


@intrinsic
def load_splat(_: Any, tile: Any, array: Any, start: Any, step: Any) -> Codegen:
    """Return a tile shaped like `tile` whose row r is filled with `array[start + r * step]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        code = _Emitter(context, builder, tile)
        pointers = code.get_pointers(array, values[1], values[2], values[3], _FLOAT)
        return code.pack_rows([code.emit_splat(builder.load(pointer)) for pointer in pointers])

    return tile(tile, array, types.intp, types.intp), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Codegen:
    """Return the fused multiply-add `a * b + c`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        code = _Emitter(context, builder, a)
        rows = zip(*map(code.unpack_rows, values), strict=True)
        return code.pack_rows([code.emit_fma(*row) for row in rows])

    return a(a, b, c), emit
