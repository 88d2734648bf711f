"""Products of small matrices, in tiles that stay in the processor's vector registers.

BLAS would spend as long on rearranging such matrices as on multiplying them. Numba has no vector type, so the tiles
are written in LLVM's instructions. A tile that reaches past the last row repeats that row.
"""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, typing
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import Matrix, Vector

_chosen_features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (get_host_cpu_features() if _chosen_features is None else _chosen_features).split(",")
# The numbers in a register, and the registers in each of a tile's rows.
_LANES, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2) if "+avx" in _FEATURES else (4, 4)
_ROWS = 4
# With two registers to a row, four rows are too few sums to keep the multipliers busy.
_FULL_ROWS = 6 if _VECTORS == 2 else _ROWS
# The columns of a full tile.
_WIDTH = _VECTORS * _LANES
# Rows this long tend to lie a power of two apart, and then push each other out of the cache.
_LONG_ROW = 256
_MOST_PANEL_ROWS = 512
# With so few terms to a sum, storing it takes longest, which is quickest along the rows.
_THIN = 8
_FLOAT, _INT32, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_REGISTER = ir.VectorType(_FLOAT, _LANES)


class _Instructions:
    """Writes the instructions of a tile. Arrays are given by their position among the tile's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self._context = context
        self._types = signature.args
        *arrays, self.row, self.column = arguments
        self._arrays = [
            context.make_array(kind)(context, builder, array) for kind, array in zip(self._types, arrays, strict=False)
        ]

    def size(self, array: int, axis: int) -> Any:
        return self.builder.extract_value(self._arrays[array].shape, axis)

    def rows(self, array: int, first: Any, count: int) -> list[Any]:
        """The indices of `count` rows from the first on, none of them past the array's last."""
        builder = self.builder
        last = builder.sub(self.size(array, 0), _INDEX(1))
        indices = [builder.add(first, _INDEX(offset)) for offset in range(count)]
        return [builder.select(builder.icmp_signed("<", index, last), index, last) for index in indices]

    def columns(self, first: Any, vectors: int) -> list[Any]:
        """Where each of some neighbouring vectors starts."""
        return [self.builder.add(first, _INDEX(vector * _LANES)) for vector in range(vectors)]

    def pointer(self, array: int, *indices: Any) -> Any:
        return cgutils.get_item_pointer(self._context, self.builder, self._types[array], self._arrays[array], indices)

    def pick(self, first: Any, second: Any, lanes: Any) -> Any:
        """A vector of these lanes of two others."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(list(lanes)))

    def repeat(self, value: Any, lanes: int = _LANES) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT32(0))
        return self.pick(single, single, [0] * lanes)

    def mask(self, array: int, column: Any, lanes: int = _LANES) -> Any:
        """Which of the lanes from a column on lie within the array."""
        remaining = self.builder.trunc(self.builder.sub(self.size(array, 1), column), _INT32)
        offsets = ir.VectorType(_INT32, lanes)(list(range(lanes)))
        return self.builder.icmp_signed("<", offsets, self.repeat(remaining, lanes))

    def load(self, array: int, row: Any, column: Any, mask: Any) -> Any:
        pointer = self.builder.bitcast(self.pointer(array, row, column), _REGISTER.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        return self._call(f"masked.load.v{_LANES}f32.p0", _REGISTER, pointer, _INT32(4), mask, _REGISTER(None))

    def store(self, vector: Any, array: int, row: Any, column: Any, mask: Any) -> None:
        pointer = self.builder.bitcast(self.pointer(array, row, column), vector.type.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            self._call(f"masked.store.v{vector.type.count}f32.p0", ir.VoidType(), vector, pointer, _INT32(4), mask)

    def store_rows(self, vectors: list[Any], rows: list[Any], column: Any) -> None:
        """Stores what fits of each vector in its row of the product. AMD's masked stores are slow before Zen 4."""
        builder, lanes = self.builder, vectors[0].type.count
        fits = builder.icmp_signed("<=", builder.add(column, _INDEX(lanes)), self.size(_PRODUCT, 1))
        with builder.if_else(fits) as branches:
            for branch, is_masked in zip(branches, (False, True), strict=True):
                with branch:
                    mask = self.mask(_PRODUCT, column, lanes) if is_masked else None
                    for vector, row in zip(vectors, rows, strict=True):
                        self.store(vector, _PRODUCT, row, column, mask)

    def add_products(self, sums: list[list[Any]], lefts: list[Any], rights: list[Any]) -> None:
        """Adds the product of each pair of vectors to its variable in `sums`."""
        for row, left in zip(sums, lefts, strict=True):
            for total, right in zip(row, rights, strict=True):
                added = self._call(f"fmuladd.v{_LANES}f32", _REGISTER, left, right, self.builder.load(total))
                self.builder.store(added, total)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments)


def _tile(write: Callable[..., None], *shape: int) -> Any:
    """A function for kernels, which fills the product's tile that starts at a row and a column."""

    def generate(*arguments: Any) -> None:
        write(_Instructions(*arguments), *shape)

    def tile(_: Any, left: Any, right: Any, bias: Any, product: Any, row: Any, column: Any) -> Any:
        return numba.void(left, right, bias, product, numba.int64, numba.int64), generate

    return intrinsic(tile)


_LEFT, _RIGHT, _BIAS, _PRODUCT = range(4)


def _write_outer_products(code: _Instructions, height: int, vectors: int) -> None:
    """Each lane is a column of the product. Unless the tile is of full width, it may reach past the last column.

    The right matrix may be a panel, which has only the tile's own columns.
    """
    builder = code.builder
    rows = code.rows(_LEFT, code.row, height)
    columns = code.columns(code.column, vectors)
    is_whole = builder.icmp_signed("<", code.column, code.size(_RIGHT, 1))
    sources = code.columns(builder.select(is_whole, code.column, _INDEX(0)), vectors)
    masks = [None] * (vectors - 1) + [None if vectors == _VECTORS else code.mask(_RIGHT, columns[-1])]
    sums = [[cgutils.alloca_once_value(builder, _REGISTER(None)) for _ in columns] for _ in rows]
    with builder.if_then(cgutils.is_not_null(builder, code.size(_BIAS, 0))):
        for row, totals in zip(rows, sums, strict=True):
            for total in totals:
                builder.store(code.repeat(builder.load(code.pointer(_BIAS, row))), total)
    with cgutils.for_range(builder, code.size(_LEFT, 1)) as loop:
        lefts = [code.repeat(builder.load(code.pointer(_LEFT, row, loop.index))) for row in rows]
        code.add_products(
            sums, lefts, [code.load(_RIGHT, loop.index, *each) for each in zip(sources, masks, strict=True)]
        )
    for vector, (column, mask) in enumerate(zip(columns, masks, strict=True)):
        totals = [row_sums[vector] for row_sums in sums]
        if mask is None:
            for row, total in zip(rows, totals, strict=True):
                code.store(builder.load(total), _PRODUCT, row, column, None)
        else:
            code.store_rows([builder.load(total) for total in totals], rows, column)


def _write_inner_products(code: _Instructions, height: int, width: int) -> None:
    """Each register is one number of the product, whose lanes are added up at the end."""
    builder = code.builder
    rows, others = code.rows(_LEFT, code.row, height), code.rows(_RIGHT, code.column, width)
    sums = [[cgutils.alloca_once_value(builder, _REGISTER(None)) for _ in others] for _ in rows]

    def add_from(start: Any, mask: Any) -> None:
        lefts = [code.load(_LEFT, row, start, mask) for row in rows]
        code.add_products(sums, lefts, [code.load(_RIGHT, row, start, mask) for row in others])

    length = code.size(_LEFT, 1)
    whole = builder.and_(length, _INDEX(-_LANES))
    with cgutils.for_range_slice(builder, _INDEX(0), whole, _INDEX(_LANES)) as (start, _):
        add_from(start, None)
    with builder.if_then(builder.icmp_signed("<", whole, length)):
        add_from(whole, code.mask(_LEFT, whole))

    # Each round halves the number of vectors. Shuffles within groups of four lanes are cheapest, so those come first.
    vectors = [builder.load(total) for totals in sums for total in totals]
    groups = range(0, _LANES, 4)
    in_groups = [group + lane for group in groups for lane in (0, 2, _LANES, _LANES + 2)]
    of_groups = [2 * group + lane for group in groups for lane in range(4)]
    for firsts, gap in [(in_groups, 1)] * 2 + [(of_groups, 4)] * (len(groups).bit_length() - 1):
        seconds = [lane + gap for lane in firsts]
        pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=_REGISTER(None))
        vectors = [builder.fadd(code.pick(*pair, firsts), code.pick(*pair, seconds)) for pair in pairs]
    piece = min(width, _LANES)
    for offset in range(0, width, piece):
        places = [divmod(start, _LANES) for start in range(offset, height * width, width)]
        pieces = [code.pick(vectors[index], vectors[index], range(lane, lane + piece)) for index, lane in places]
        code.store_rows(pieces, rows, builder.add(code.column, _INDEX(offset)))


def _write_panel(code: _Instructions) -> None:
    """Copies a full tile's columns of the right matrix into the product."""
    with cgutils.for_range(code.builder, code.size(_RIGHT, 0)) as loop:
        for source, target in zip(code.columns(code.column, _VECTORS), code.columns(_INDEX(0), _VECTORS), strict=True):
            code.store(code.load(_RIGHT, loop.index, source, None), _PRODUCT, loop.index, target, None)


def _write_room_for_a_panel(_: Any, right: Any) -> Any:
    """A matrix on the stack, since most kernels cannot make one. It has the right one's rows, and a tile's width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = cgutils.alloca_once(builder, _FLOAT, _MOST_PANEL_ROWS * _WIDTH)
        room.align = 64
        rows = builder.extract_value(context.make_array(right)(context, builder, arguments[0]).shape, 0)
        panel, strides = context.make_array(right)(context, builder), [_INDEX(4 * _WIDTH), _INDEX(4)]
        context.populate_array(
            panel, data=room, shape=[rows, _INDEX(_WIDTH)], strides=strides, itemsize=4, meminfo=None
        )
        return panel._getvalue()

    return typing.signature(right, right), generate


_panel_for: Any = intrinsic(_write_room_for_a_panel)
_fill_panel = _tile(_write_panel)
_wide_tile = _tile(_write_outer_products, _FULL_ROWS, _VECTORS)
_low_tile = _tile(_write_outer_products, _ROWS, _VECTORS)
_medium_tile = _tile(_write_outer_products, _ROWS, 3)
_narrow_tile = _tile(_write_outer_products, 2 * _ROWS, 1)
_square_tile = _tile(_write_inner_products, _FULL_ROWS, _VECTORS)
_row_tile = _tile(_write_inner_products, 1, _ROWS * _VECTORS)


@register_jitable
def multiply(left: np.ndarray, right: Matrix, bias: Vector, product: Matrix) -> None:
    """`left` times `right`, plus a bias for each row unless that is empty. `left` may be a transposed view."""
    rows, columns = product.shape
    whole = columns - columns % _WIDTH
    is_thin = len(right) <= _THIN
    uses_panel = columns >= _LONG_ROW and rows > 2 * _FULL_ROWS and not is_thin and len(right) <= _MOST_PANEL_ROWS
    source = _panel_for(right) if uses_panel else right
    # A thin product goes along whole rows, and any other down one tile's columns at a time.
    span = max(whole, 1) if is_thin else _WIDTH
    for first in range(0, whole, span):
        if uses_panel:
            _fill_panel(right, right, bias, source, 0, first)
        for row in range(0, rows, _FULL_ROWS):
            for column in range(first, first + span, _WIDTH):
                if _FULL_ROWS > _ROWS >= rows - row:
                    _low_tile(left, source, bias, product, row, column)
                else:
                    _wide_tile(left, source, bias, product, row, column)
    if 2 * _LANES < columns - whole <= 3 * _LANES:
        for row in range(0, rows, _ROWS):
            _medium_tile(left, right, bias, product, row, whole)
        return
    for column in range(whole, columns, _LANES):
        # To work out some columns twice is quicker than to mask the last ones.
        start = max(0, min(column, columns - _LANES))
        for row in range(0, rows, 2 * _ROWS):
            _narrow_tile(left, right, bias, product, row, start)


@register_jitable
def multiply_transposed(left: Matrix, right: Matrix, product: Matrix) -> None:
    """`left` times the transpose of `right`."""
    rows, columns = product.shape
    rest = rows % _FULL_ROWS
    whole = rows if 2 * rest > _FULL_ROWS else rows - rest
    for row in range(0, whole, _FULL_ROWS):
        for column in range(0, columns, _VECTORS):
            _square_tile(left, right, product, product, row, column)
    for row in range(whole, rows):
        for column in range(0, columns, _ROWS * _VECTORS):
            _row_tile(left, right, product, product, row, column)
