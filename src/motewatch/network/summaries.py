"""What the detection protocols share: scaled readings, and kernels and verdicts on the air."""

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.network.messages import Kind, Message
from motewatch.network.protocol import Sink
from motewatch.network.setup import Setup
from motewatch.streams import mixture

FARTHEST = 1e6  # Scaled readings are held within this, so that they fit four bytes.
SPAN = Kind("span", start="u4", stop="u4", sensor="u2")


def scaled(setup: Setup, values: Floats) -> Floats:
    """Readings [..., dimensions] with their usual range mapped to [0, 1]."""
    with np.errstate(over="ignore"):
        return np.minimum(np.maximum(setup.scaled(values), -FARTHEST), FARTHEST)


def density_window(setup: Setup, window: int | None) -> int:
    """The given window, or half the run: 250 to 10,000 steps."""
    return min(max(setup.steps // 2, 250), 10_000) if window is None else window


def require(name: str, value: float, least: float, most: float = np.inf) -> None:
    """Refuse a protocol's option outside ``least`` to ``most``, both included."""
    if not least <= value <= most:
        allowed = f"at least {least:g}" if most == np.inf else f"{least:g} to {most:g}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")


class KernelKind(Kind):
    """Messages that carry the rows of `Pool.kernels`."""

    def __init__(self, name: str, dimensions: int) -> None:
        shape = (dimensions,)
        super().__init__(name, weight="f4", step="u4", value=("f4", shape), width=("f2", shape))

    def pack(self, kernels: Floats) -> Array:
        return self.records(
            weight=kernels[:, mixture.WEIGHT],
            step=np.rint(kernels[:, mixture.TIME]),
            value=kernels[:, mixture.POSITION :: 2],
            width=np.minimum(1 / kernels[:, mixture.SHARPNESS :: 2], np.finfo(np.float16).max),
        )

    @staticmethod
    def unpack(records: Array) -> Floats:
        widths = np.maximum(records["width"].astype(float), 1 / mixture.POINT)
        kernels = np.empty((len(records), 2 + 2 * widths.shape[1]))
        kernels[:, mixture.WEIGHT], kernels[:, mixture.TIME] = records["weight"], records["step"]
        kernels[:, mixture.POSITION :: 2] = records["value"]
        kernels[:, mixture.SHARPNESS :: 2] = 1 / widths
        return kernels


class SpanSink(Sink):
    """A sink that also takes verdicts on whole spans of a sensor's steps."""

    def receive(self, message: Message) -> None:
        super().receive(message)
        if message.kind is SPAN:
            for start, stop, sensor in message.records.tolist():
                self.flags[sensor, start:stop] = True
