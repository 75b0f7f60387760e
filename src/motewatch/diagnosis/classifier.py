"""From rows of evidence to the chance of each verdict.

A small recurrent network: two layers carry memory forward in time, then two carry it back. Its
weights are fitted on generated networks only, by ``training/fit.py``.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import finite_kernel
from motewatch.core.threads import thread_map
from motewatch.diagnosis.evidence import WIDTH, Context, Entries, gather_evidence

CLASSES = ("healthy", "event", "spike", "stuck", "offset", "drift", "noise", "astray")
HIDDEN, MEMORY, FORWARD = 32, 16, 2
# Long records are judged in pieces, each with a margin to settle its memory.
PIECE, MARGIN = 32_768, 2048
BATCH = 4096


class Weights(NamedTuple):
    """Each matrix is inputs by outputs, with the bias as its last row."""

    enter: Floats
    gates: Floats
    mixes: Floats
    leave: Floats


class Chances(NamedTuple):
    """For each entry: its expected value in spreads, and the chance of each class [n, CLASSES]."""

    expected: Floats
    classes: Floats


@cache
def shipped_weights() -> Weights:
    """The fitted weights."""
    with (files(__package__) / "classifier.npz").open("rb") as file, np.load(file) as stored:
        return Weights(**{name: np.ascontiguousarray(stored[name]) for name in Weights._fields})


def classify(entries: Entries, context: Context) -> Chances:
    """Judge every entry, looking as far ahead as the record goes."""
    total = len(entries.values)
    chances = Chances(np.empty(total, np.float32), np.empty((total, len(CLASSES)), np.float32))
    counts = np.diff(entries.starts)
    pieces = -(-counts // PIECE)
    sensors = np.repeat(np.arange(len(counts)), pieces)
    part = np.arange(len(sensors)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    begin, end = entries.starts[sensors], entries.starts[sensors + 1]
    first, stop = (begin + (end - begin) * at // pieces[sensors] for at in (part, part + 1))
    spans = np.column_stack(
        [sensors, np.maximum(first - MARGIN, begin), np.minimum(stop + MARGIN, end)]
    )

    def judge(batch: Ints) -> None:
        memory = np.zeros((len(batch), FORWARD, MEMORY), np.float32)
        found = classify_spans(entries, context, spans[batch], memory, np.zeros_like(batch))
        done = 0
        for piece in batch:
            skip = done + first[piece] - spans[piece, 1]
            for whole, own in zip(chances, found, strict=True):
                whole[first[piece] : stop[piece]] = own[skip : skip + stop[piece] - first[piece]]
            done += spans[piece, 2] - spans[piece, 1]

    batches = np.split(np.arange(len(spans)), np.flatnonzero(np.diff(first // BATCH)) + 1)
    thread_map(judge, batches)
    return chances


def classify_spans(
    entries: Entries, context: Context, spans: Ints, memory: Floats, settled: Ints
) -> Chances:
    """Judge each (sensor, first, stop) in ``spans``; the results follow each other.

    Each span starts from its row of ``memory``, which is then set to what is remembered after
    the span's first ``settled`` entries.
    """
    bounds = np.append(0, np.cumsum(spans[:, 2] - spans[:, 1]))
    rows, expected = np.empty((bounds[-1], WIDTH), np.float32), np.empty(bounds[-1], np.float32)
    gather_evidence(entries, context, spans, rows, expected)
    return Chances(expected, run_layers(shipped_weights(), rows, bounds, memory, settled))


def run_layers(
    weights: Weights, rows: Floats, bounds: Ints, memory: Floats, settled: Ints
) -> Floats:
    hidden = np.maximum(rows @ weights.enter[:-1] + weights.enter[-1], 0)
    for layer in range(4):
        given = hidden @ weights.gates[layer, :-1] + weights.gates[layer, -1]
        states = np.empty((len(rows), MEMORY), np.float32)
        _recall(given, bounds, layer, memory, settled, states)
        mix = weights.mixes[layer]
        hidden += np.maximum(hidden @ mix[:HIDDEN] + states @ mix[HIDDEN:-1] + mix[-1], 0)
    logits = hidden @ weights.leave[:-1] + weights.leave[-1]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@finite_kernel
def _recall(given, bounds, layer, memory, settled, states):
    state = np.zeros(MEMORY, np.float32)
    for span in range(len(bounds) - 1):
        for k in range(MEMORY):
            state[k] = memory[span, layer, k] if layer < FORWARD else 0
        for step in range(bounds[span + 1] - bounds[span]):
            t = bounds[span] + step if layer < FORWARD else bounds[span + 1] - 1 - step
            row, out = given[t], states[t]
            for k in range(len(out)):
                odds = max(np.float32(1) + row[k] * np.float32(1 / 16), np.float32(0.1))
                odds = min(odds, np.float32(3)) ** 16
                state[k] += odds / (np.float32(1) + odds) * (row[MEMORY + k] - state[k])
                out[k] = state[k]
            if layer < FORWARD and step + 1 == settled[span]:
                for k in range(MEMORY):
                    memory[span, layer, k] = state[k]
