"""A channel as JSON and arrays, and back."""

from collections.abc import Iterator
from typing import Any, get_type_hints

import numpy as np

from motewatch.core.arrays import Array
from motewatch.diagnosis.layers import FORWARD, MEMORY
from motewatch.diagnosis.live.channel import Channel
from motewatch.diagnosis.live.learner import SPARE, Learnt
from motewatch.diagnosis.peers import PEERS
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.scales import HOURS, LEVELS

PLAIN = ("unit", "learnt_at")


def dump(channel: Channel) -> tuple[dict[str, Any], dict[str, Array]]:
    """Everything that a channel knows."""
    header = {name: getattr(channel, name) for name in (*PLAIN, "sensors", "quantity")}
    pace = channel.pace
    header["pace"] = pace.now, pace.step, pace.arrivals
    arrays = {"memory": channel.memory, "alive": pace.alive, "heard": pace.heard}
    arrays |= channel.history.arrays()
    if channel.learnt is not None:
        arrays |= dict(_flatten("learnt", channel.learnt))
    return {**header, "ledger": channel.ledger.state()}, arrays


def restore(channel: Channel, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Fill a new channel; a ValueError or KeyError if the parts do not fit together."""
    for name in header["sensors"]:
        channel.number(name)
    for name in PLAIN:
        setattr(channel, name, header[name])
    pace = channel.pace
    pace.now, pace.step, pace.arrivals = header["pace"]
    channel.memory, pace.alive, pace.heard = arrays["memory"], arrays["alive"], arrays["heard"]
    channel.quantity = Quantity(*header["quantity"])
    channel.history.restore(arrays)
    channel.ledger.restore(header["ledger"])
    if "learnt.waits" in arrays:
        channel.learnt = _build("learnt", Learnt, arrays)
        _check(channel.learnt, len(channel.sensors))
    sizes = {len(array) for array in (pace.alive, pace.heard, channel.history.counts)}
    if sizes != {len(channel.sensors)} or channel.memory.shape != (sizes.pop(), FORWARD, MEMORY):
        raise ValueError("the arrays do not match the sensors")


def _flatten(path: str, part: Any) -> Iterator[tuple[str, Array]]:
    if not isinstance(part, tuple):
        yield path, part
        return
    for name, inner in part._asdict().items():  # type: ignore[attr-defined]
        yield from _flatten(f"{path}.{name}", inner)


def _build(path: str, shape: Any, arrays: dict[str, Array]) -> Any:
    if not hasattr(shape, "_fields"):
        return arrays[path]
    parts = get_type_hints(shape).items()
    return shape(*(_build(f"{path}.{name}", inner, arrays) for name, inner in parts))


def _check(learnt: Learnt, most: int) -> None:
    """Kernels check no bounds, so every shape and index is checked here."""
    model, sensors = learnt.model, len(learnt.waits)
    periods, terms = len(model.relations.periods), model.relations.regression.terms
    width = PEERS + 2 * periods + 1
    shapes = {
        "periods": (periods,),
        "by_level": (LEVELS,),
        "by_hour": (sensors, HOURS),
        "jump_by_hour": (sensors, HOURS),
        "near": (sensors, PEERS),
        "spare": (sensors, SPARE),
        "terms": (sensors, width),
        "weights": (sensors, width),
    }
    for path, array in _flatten("learnt", learnt):
        if array.shape != shapes.get(path.rsplit(".", 1)[1], (sensors,)):
            raise ValueError(f"{path} has the wrong shape")
    others = np.hstack([model.near, terms[:, :PEERS]])
    inside = min(others.min(), terms.min()) >= 0 and others.max() < sensors <= most
    if not inside or terms.max() > sensors + 2 * periods:
        raise ValueError("the model names sensors that are not there")
