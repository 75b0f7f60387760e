"""From rows of evidence to the chance of each verdict.

A small recurrent network: two layers carry memory forward in time, then two carry it back. Its
weights are fitted on generated networks only, by ``training/fit.py``.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.threads import over_spans, thread_map
from motewatch.diagnosis.evidence import WIDTH, Context, Entries, gather_evidence
from motewatch.diagnosis.layers import FORWARD, HIDDEN, MEMORY, Weights, run_layers

CLASSES = ("healthy", "event", "spike", "stuck", "offset", "drift", "noise", "astray")
# Long records are judged in pieces, each with a margin to settle its memory.
PIECE, MARGIN = 24_576, 1024
BATCH = 4096


class Chances(NamedTuple):
    """For each entry: its expected value in spreads, and the chance of each class [n, CLASSES]."""

    expected: Floats
    classes: Floats


@cache
def shipped_weights() -> Weights:
    """The fitted weights."""
    with (files(__package__) / "classifier.npz").open("rb") as file, np.load(file) as stored:
        weights = Weights(**{name: np.ascontiguousarray(stored[name]) for name in Weights._fields})
    return weights._replace(leave=np.pad(weights.leave, ((0, 0), (0, HIDDEN - len(CLASSES)))))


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
    expected = np.empty(bounds[-1], np.float32)
    classes = np.empty((bounds[-1], len(CLASSES)), np.float32)

    def run(first: int, stop: int) -> None:
        own, start = slice(first, stop), bounds[first]
        rows = np.empty((bounds[stop] - start + 7, WIDTH), np.float32)
        rows[-7:] = 0
        gather_evidence(entries, context, spans[own], rows, expected[start:])
        edges = bounds[first : stop + 1] - start
        run_layers(shipped_weights(), rows, edges, memory[own], settled[own], classes[start:])

    over_spans(run, len(spans), 5 * bounds[-1] / max(len(spans), 1))
    return Chances(expected, classes)
