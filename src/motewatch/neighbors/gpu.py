"""Propose candidates with PyTorch. They are settled on the CPU, like any filter's.

A half-precision matrix product gives all squared distances. A query keeps its smallest few, and
is vouched for only if the last of those lies beyond what rounding could explain.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.neighbors.exact import Candidates
from motewatch.neighbors.metrics import MANHATTAN
from motewatch.neighbors.projection import UNDERFLOW, widen

Tensor = Any
GROUP = 64  # Columns that share one minimum.
LONGEST = 128  # Rows are scaled to this length, at which half precision cannot overflow.
MOST_BLOCK_BYTES = 2**32
CPU_BLOCK_BYTES = 2**25


def torch_device(name: str) -> Any:
    """The PyTorch device that ``device=name`` means, or an error that says what is missing."""
    if not isinstance(name, str) or not re.fullmatch(r"cuda(:\d+)?|torch:cpu", name):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    try:
        import torch
    except ImportError as error:
        raise InputError(f"device {name!r} needs PyTorch: pip install 'motewatch[gpu]'") from error
    count = torch.cuda.device_count()
    if name.startswith("cuda") and int(name.partition(":")[2] or 0) >= count:
        raise InputError(
            f"device {name!r} is not there: PyTorch {torch.__version__} finds {count or 'no'} "
            "CUDA GPU; use device 'cpu'"
        )
    return torch.device(name.removeprefix("torch:"))


def device_candidates(
    name: str, metric: int, rows: Floats, queries: Floats, wanted: int, precise: bool
) -> Candidates:
    """Candidates for each query's ``wanted`` nearest rows; ``precise`` filters in float64."""
    import torch

    device = torch_device(name)
    table = torch.from_numpy(rows).to(device)
    asked = table if queries is rows else torch.from_numpy(queries).to(device)
    terms = rows.shape[1] + 16
    if metric >= MANHATTAN:
        growth, slacks = widen(terms * 2.0**-50, np.full(len(queries), UNDERFLOW))
    else:
        table, asked, growth, slacks = _factors(table, asked, precise)
    keep = min(len(rows), (4 if precise else 2) * wanted + 22)
    budget = CPU_BLOCK_BYTES
    if device.type == "cuda":
        budget = min(MOST_BLOCK_BYTES, torch.cuda.mem_get_info(device)[0] // 4)
    step = max(1, budget // (len(table) * table.element_size()))
    step -= step % 8 * (step > 8)
    slack = torch.from_numpy(slacks).to(device)
    chosen = torch.empty((len(queries), keep), dtype=torch.int32, device=device)
    near = torch.empty((len(queries), keep), dtype=torch.bool, device=device)
    with _full_precision_sums(), torch.autocast(device.type, enabled=False):
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            if metric >= MANHATTAN:
                block = torch.cdist(asked[part], table, p=1 if metric == MANHATTAN else np.inf)
            else:
                block = asked[part] @ table.T
            values, chosen[part] = _smallest(block, keep)
            limits = values[:, wanted - 1].double().clamp(min=0) * growth + slack[part]
            near[part] = values.double() <= limits[:, None]
    if keep < len(rows):
        near &= ~near[:, -1:]
    starts = np.concatenate([[0], near.sum(dim=1).cumsum(dim=0).cpu().numpy()])
    return Candidates(np.arange(len(queries)), starts, chosen[near].cpu().numpy())


def _factors(table: Tensor, asked: Tensor, precise: bool) -> tuple[Tensor, Tensor, float, Floats]:
    """Two matrices whose product is half of every squared distance, and its margins."""
    import torch

    dtype, unit = (torch.float64, 2.0**-52) if precise else (torch.float16, 2.0**-11 + 2.0**-23)
    width = table.shape[1]
    centre = table[:: max(1, len(table) // 1024)].median(dim=0).values
    longest = max(float((side - centre).norm(dim=1).max()) for side in (table, asked))
    scale = LONGEST / max(longest, 1e-100)

    def factor(side: Tensor, count: int, sign: int) -> tuple[Tensor, Tensor]:
        # Tensor cores want a multiple of 8 columns. Two pairs of the spare ones add the norms.
        matrix = side.new_zeros((count, (width + 11) // 8 * 8), dtype=dtype)
        rounded = ((side - centre) * (sign * scale)).to(dtype)
        halves = rounded.double().square().sum(dim=1) / 2
        own, other = (width, width + 2)[::sign]
        matrix[: len(side), :width] = rounded
        matrix[: len(side), own] = halves
        matrix[: len(side), own + 1] = halves - matrix[: len(side), own].double()
        matrix[len(side) :, own] = 3 * LONGEST**2  # Padding is farther than any row.
        matrix[:, other : other + 2] = 1
        return matrix, halves

    right, _ = factor(table, -(-len(table) // GROUP) * GROUP, -1)
    left, halves = factor(asked, len(asked), 1)
    # Tensor cores may truncate their float32 sums, and may flush half-precision subnormals.
    summing = (width + 16) * (2.0**-49 if precise else 2.0**-21)
    floor = (0 if precise else width * 2.0**-16 + 2.0**-11) + UNDERFLOW * (1 + scale**2)
    relative = 5.2 * unit + 2.1 * summing
    if relative > 0.5:
        return right, left, 1.0, np.full(len(asked), np.inf)
    return (
        right,
        left,
        *widen(relative, halves.cpu().numpy() * (4.2 * unit + 3.1 * summing) + floor),
    )


def _smallest(block: Tensor, keep: int) -> tuple[Tensor, Ints]:
    """Each line's ``keep`` least values and their columns, in order.

    They lie in the groups with the least minima, so only those groups are sorted.
    """
    import torch

    groups = block.shape[1] // GROUP
    if groups < 2 * keep or block.shape[1] % GROUP:
        values, columns = block.topk(keep, largest=False)
        return values, columns
    best = block.view(-1, GROUP, groups).amin(dim=1).topk(keep, largest=False, sorted=False).indices
    columns = (best[:, :, None] + groups * torch.arange(GROUP, device=block.device)).flatten(1)
    values, places = block.gather(1, columns).topk(keep, largest=False)
    return values, columns.gather(1, places)


@contextmanager
def _full_precision_sums() -> Iterator[None]:
    """Stop cuBLAS from adding in half precision, which the bound does not allow for."""
    import torch

    settings = torch.backends.cuda.matmul
    names = ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation")
    allowed = [name for name in names if getattr(settings, name, False)]
    try:
        for name in allowed:
            setattr(settings, name, False)
        yield
    finally:
        for name in allowed:
            setattr(settings, name, True)
