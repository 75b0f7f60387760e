"""Keys: a value's leading 32 bits above a row number, so that one integer sorts both."""

import numba
import numpy as np
from llvmlite import ir

from motewatch.core.arrays import Array, Ints
from motewatch.core.vectors import INT32, INT64, Emitter, Value, emitted

ROW_BITS = 2**32 - 1
EMPTY = 0x7FF << 52  # The key of infinity.
KEY_LANES = 8


def list_width(keys: int) -> int:
    """The length of a key list that holds at least ``keys``: a whole number of vectors."""
    return -(-keys // KEY_LANES) * KEY_LANES


@emitted(numba.int64, lambda e, value: e.bitcast(e.fpext(value, ir.DoubleType()), INT64))
def float_bits(value: float) -> int:
    """The bits of a value as a float64. From zero up, they sort as the values do."""
    return int(np.float64(value).view(np.int64))


@emitted(numba.float64, lambda e, key: e.bitcast(e.and_(key, INT64(~ROW_BITS)), ir.DoubleType()))
def key_value(key: int) -> float:
    """The value in a key, which is low by at most one part in 2**20."""
    return float(np.int64(key & ~ROW_BITS).view(np.float64))


@emitted(numba.int64, lambda e, word: e.cttz(word, ir.IntType(1)(1)))
def lowest_bit(word: int) -> int:
    """The place of the lowest set bit."""
    return (int(word) & -int(word)).bit_length() - 1


@emitted(numba.int64, lambda e, word: e.and_(word, e.sub(word, INT64(1))))
def without_lowest_bit(word: int) -> int:
    """Clear the lowest set bit."""
    return (int(word) & (int(word) - 1)) % 2**64


def _emit_insert(e: Emitter, lists: Value, row: Value, key: Value) -> Value:
    width = e.size(lists, 1)
    keys = e.at(lists.data, row, width)
    new = e.spread(key, KEY_LANES)
    before = e.variable(new.type(None))
    done = e.variable(INT64(0))
    with e.repeat() as again:
        place = e.at(keys, e.load(done))
        old = e.read(place, KEY_LANES)
        shifted = e.pick(e.load(before), old, list(range(KEY_LANES - 1, 2 * KEY_LANES - 1)))
        e.write(place, e.smaller(old, e.larger(shifted, new)))
        e.store(old, before)
        e.store(e.add(e.load(done), INT64(KEY_LANES)), done)
        again(e.icmp_signed("<", e.load(done), width))
    return e.larger(e.extract_element(old, INT32(KEY_LANES - 1)), key)


@emitted(numba.int64, _emit_insert)
def insert(lists: Ints, row: int | np.uint64, key: int) -> int:
    """Add a key that is not negative to a sorted list, and return the one that drops out.

    Each place takes the median of its key, the one before and the new one: no branch to guess.
    """
    merged = np.sort(np.append(lists[row], key))
    lists[row] = merged[:-1]
    return int(merged[-1])


def _emit_prefetch(e: Emitter, table: Value, row: Value, column: Value) -> None:
    address = e.at(e.at(table.data, row, e.size(table, 1)), column)
    address = e.bitcast(address, ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = e.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
    e.call(function, [address, INT32(0), INT32(3), INT32(1)])


@emitted(numba.void, _emit_prefetch)
def prefetch(table: Array, row: int, column: int) -> None:
    """Start to bring a cell into the cache."""
