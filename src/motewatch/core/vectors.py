"""A little arithmetic on LLVM vectors, for loops that its auto-vectoriser blocks poorly.

The vectors have a fixed number of lanes. LLVM splits them into whatever registers the CPU has.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from motewatch.core.kernel import Function

Value = Any  # An LLVM value.
INT32, INT64 = ir.IntType(32), ir.IntType(64)


class Emitter:
    """An LLVM builder, with shorthand for vectors. Other attributes are the builder's."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        self.features = context.codegen().magic_tuple()[2].split(",")
        self.wide_registers = "+avx512f" in self.features

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def size(self, array: Value, axis: int) -> Value:
        return self.extract_value(array.shape, axis)

    def at(self, pointer: Value, *factors: Value | int) -> Value:
        """The address that lies the product of ``factors`` elements past ``pointer``."""
        offset = INT64(1)
        for factor in factors:
            offset = self.mul(offset, INT64(factor) if isinstance(factor, int) else factor)
        return self.gep(pointer, [offset], inbounds=True)

    def read(self, pointer: Value, lanes: int) -> Value:
        vector = ir.VectorType(pointer.type.pointee, lanes)
        return self.load(self.bitcast(pointer, vector.as_pointer()), align=4)

    def write(self, pointer: Value, vector: Value) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=4)

    def pick(self, first: Value, second: Value, lanes: list[int]) -> Value:
        """Choose lanes from two vectors laid end to end."""
        return self.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))

    def spread(self, scalar: Value, lanes: int) -> Value:
        vector = self.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, INT32(0))
        return self.pick(vector, vector, [0] * lanes)

    def variable(self, initial: Value) -> Value:
        return cgutils.alloca_once_value(self.builder, initial)

    def larger(self, first: Value, second: Value) -> Value:
        return self.select(self._compare(">", first, second), first, second)

    def smaller(self, first: Value, second: Value) -> Value:
        return self.select(self._compare("<", first, second), first, second)

    def _compare(self, operator: str, first: Value, second: Value) -> Value:
        whole = isinstance(getattr(first.type, "element", first.type), ir.IntType)
        return (self.icmp_signed if whole else self.fcmp_ordered)(operator, first, second)

    def within(self, values: Value, limits: Value) -> Value:
        """A 64-bit integer with a bit for each lane whose value is at most its limit."""
        flags = self.fcmp_ordered("<=", values, limits)
        return self.zext(self.bitcast(flags, ir.IntType(values.type.count)), INT64)

    def join(self, masks: list[Value]) -> Value:
        """Lay four 16-lane masks end to end."""
        return reduce(self.or_, [self.shl(mask, INT64(16 * i)) for i, mask in enumerate(masks)])

    def pair_products(self, first: Value, second: Value) -> Value:
        """Treat each of 16 int32 lanes as two int16, multiply them, and add the two products."""
        if "+avx512bw" in self.features:
            return self._x86("avx512.pmaddw.d.512", first, second)
        if "+avx2" in self.features:
            halves = [
                self._x86("avx2.pmadd.wd", *(self.pick(v, v, lanes) for v in (first, second)))
                for lanes in (list(range(8)), list(range(8, 16)))
            ]
            return self.pick(halves[0], halves[1], list(range(16)))
        shift = first.type([16] * 16)
        lows = (self.ashr(self.shl(v, shift), shift) for v in (first, second))
        return self.add(self.mul(*lows), self.mul(*(self.ashr(v, shift) for v in (first, second))))

    def _x86(self, name: str, first: Value, second: Value) -> Value:
        shorts = ir.VectorType(ir.IntType(16), 2 * first.type.count)
        signature = ir.FunctionType(first.type, [shorts, shorts])
        function = cgutils.get_or_insert_function(self.module, signature, f"llvm.x86.{name}")
        return self.call(function, [self.bitcast(v, shorts) for v in (first, second)])

    def math(self, name: str, *vectors: Value) -> Value:
        """Call an LLVM intrinsic such as ``fabs`` or ``fmuladd``."""
        kind = vectors[0].type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        return self.call(cgutils.get_or_insert_function(self.module, signature, full_name), vectors)

    @contextmanager
    def count(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        with cgutils.for_range_slice(self.builder, start, stop, INT64(step)) as (index, _):
            yield index

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """A do-while loop. End its body by calling the yielded function with the condition."""
        body, after = self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        yield lambda again: self.cbranch(again, body, after)
        self.position_at_end(after)


def emitted(returns: Any, emit: Callable[..., Value]) -> Callable[[Function], Function]:
    """Inside kernels, replace the decorated function by the instructions that ``emit`` writes.

    The Python body states what they compute, and runs when the compiler is off. Arrays must be
    C-ordered; integers reach ``emit`` as 64 bits.
    """

    def generate(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
        arguments = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, numba.types.Array):
                value = context.make_array(kind)(context, builder, value)
            elif isinstance(kind, numba.types.Integer):
                value = context.cast(builder, value, kind, numba.int64)
            arguments.append(value)
        result = emit(Emitter(context, builder), *arguments)
        return context.get_dummy_value() if result is None else result

    def decorate(plain: Function) -> Function:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined, unused-ignore]
            return plain

        def typer(_: Any, *kinds: Any) -> Any:
            if any(getattr(kind, "layout", "C") != "C" for kind in kinds):
                return None
            return returns(*kinds), generate

        names = ["typing_context", *inspect.signature(plain).parameters]
        parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        typer.__name__ = plain.__name__
        return cast(Function, intrinsic(typer))

    return decorate
