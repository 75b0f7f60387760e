"""Outlier cleaning: sensors remove short outliers, and their leader drops long ones."""

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.network.summaries import FARTHEST, SPAN, SpanSink, require, scaled
from motewatch.streams.wavelet import WarpingOutliers, WaveletOutliers

WINDOW, LEVELS = 64, 3
BLOCK = 2**LEVELS
MOST_COMPARED = 8

LOW_PASS = Kind("low pass", start="u4", sensor="u2", means=("f4", (WINDOW // BLOCK,)))
EXCEPTION = Kind("exception", step="u4", value="f4")


class Wavelet(Protocol):
    """Clean readings on their way to the sink (Zhuang and Chen 2006).

    A sensor cleans each 64 readings of the first dimension with `WaveletOutliers.clean`. It
    sends their low pass, eight means, to its leader, and the short outliers raw to the sink.
    The leader runs `WarpingOutliers` on the low passes. It forwards a window, unless that is
    unlike those of all of at least two siblings: then the sink gets only the verdict.
    """

    name = "wavelet"
    summary = "sends a wavelet low pass, cleaned of short and long outliers"
    round_steps = WINDOW

    def __init__(self, setup: Setup, *, deviations: float = 4.0) -> None:
        super().__init__(setup)
        require("deviations", deviations, 0.1)
        self.cleaner = WaveletOutliers(levels=LEVELS, threshold=deviations)

    def sensor(self, port: Port) -> Node:
        return _Cleaner(port, self.setup, self.cleaner)

    def leader(self, port: Port) -> Node:
        return _Forwarder(port, self.setup) if port.tier == 1 else super().leader(port)

    def sink(self, port: Port) -> Sink:
        return _Base(port, self.setup)


class _Cleaner(Node):
    def __init__(self, port: Port, setup: Setup, cleaner: WaveletOutliers) -> None:
        super().__init__(port, setup)
        self.cleaner = cleaner

    def sense(self, start: int, values: Floats) -> None:
        readings = np.full(WINDOW, np.nan)
        readings[: len(values)] = scaled(self.setup, values)[:, 0]
        counts = (~np.isnan(readings)).reshape(-1, BLOCK).sum(axis=1)
        if not counts.any():
            return
        resolution = self.setup.resolution[0] / self.setup.span[0]
        cleaned, scores = self.cleaner.clean(readings, resolution)
        scores /= self.cleaner.threshold
        self.port.log_scores(start, scores[: len(values)])
        odd = np.flatnonzero(scores > 1)
        exceptions = EXCEPTION.records(step=start + odd, value=readings[odd])
        self.port.send(self.port.sink, EXCEPTION, exceptions, packed=True)
        sums = np.nansum(cleaned.reshape(-1, BLOCK), axis=1)
        means = sums / np.where(counts, counts, np.nan)
        self.port.up(LOW_PASS, LOW_PASS.records(start=start, sensor=self.port.address, means=means))

    def memory_bytes(self) -> int:
        return 2 * 4 * WINDOW


class _Forwarder(Node):
    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.heard: dict[int, Array] = {}
        self.peers = {c: setup.topology.siblings(c)[:MOST_COMPARED] for c in port.children}
        length = WINDOW // BLOCK
        self.models = {
            child: WarpingOutliers(neighbors=len(peers), length=length, hop=length)
            for child, peers in self.peers.items()
            if len(peers) >= 2
        }

    def receive(self, message: Message) -> None:
        self.heard[message.source] = message.records

    def end_round(self, start: int, stop: int) -> None:
        heard, self.heard = self.heard, {}
        silence = np.full(WINDOW // BLOCK, np.nan)
        means = {child: records["means"][0] for child, records in heard.items()}
        for child in list(heard):
            if child not in self.models:
                continue
            columns = [means.get(sensor, silence) for sensor in (child, *self.peers[child])]
            score = self.models[child].update(np.column_stack(columns))[-1]
            if score > 1:
                del heard[child]
                self.port.log_scores(start, np.full(stop - start, min(score, FARTHEST)), child)
                span = SPAN.records(start=start, stop=stop, sensor=child)
                self.port.send(self.port.sink, SPAN, span)
        if heard:
            self.port.send(
                self.port.sink, LOW_PASS, np.concatenate(list(heard.values())), packed=True
            )

    def memory_bytes(self) -> int:
        return sum(model.nbytes for model in self.models.values())


class _Base(SpanSink):
    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.smooth = np.full((len(self.flags), setup.steps + WINDOW), np.nan)

    def receive(self, message: Message) -> None:
        super().receive(message)
        records = message.records
        if message.kind is EXCEPTION:
            self.flags[message.source, records["step"]] = True
            self.smooth[message.source, records["step"]] = records["value"]
        elif message.kind is LOW_PASS:
            for record in records:
                window = self.smooth[record["sensor"], record["start"] :][:WINDOW]
                np.copyto(window, np.repeat(record["means"], BLOCK), where=np.isnan(window))

    def findings(self) -> Findings:
        setup = self.setup
        return Findings(self.flags, setup.low[0] + setup.span[0] * self.smooth[:, : setup.steps])
