"""A gateway that watches a generated fleet, whose days pass in minutes."""

import logging
import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from motewatch.core.output import write_csv
from motewatch.gateway.server import in_terminal
from motewatch.gateway.service import Gateway
from motewatch.gateway.settings import DEFAULT_LISTEN, Settings
from motewatch.readings.generate import PLANTED_KINDS, generate_network
from motewatch.readings.generate_model import UNITS

log = logging.getLogger(__name__)

_DAYS, _HISTORY_DAYS = 21, 10
_STEP_SECONDS = 0.25


def run_live_demo(folder: str | os.PathLike[str], listen: str = DEFAULT_LISTEN) -> None:
    """Run until interrupted, with a new store inside ``folder``."""
    network = generate_network(days=_DAYS, kinds=2 * tuple(PLANTED_KINDS))
    Path(folder).mkdir(parents=True, exist_ok=True)
    store = Path(tempfile.mkdtemp(prefix="live-", dir=folder))
    write_csv(network.positions, store / "positions.csv")
    token = os.environ.get("MOTEWATCH_TOKEN")
    settings = Settings(store, listen=listen, token=token, sensors=store / "positions.csv")

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    start = today - timedelta(days=_DAYS)
    packets = network.frame().with_columns(pl.col("time") - pl.col("time").min() + pl.lit(start))
    packets = packets.rename({name: f"{name} ({unit})" for name, unit in UNITS.items()})
    is_history = pl.col("time") < start + timedelta(days=_HISTORY_DAYS)
    with in_terminal(settings) as gateway:
        log.info(
            "%d generated sensors report into %s: %d days of history, then %d days sped up",
            len(network.sensors),
            store,
            _HISTORY_DAYS,
            _DAYS - _HISTORY_DAYS,
        )
        _send(gateway, packets.filter(is_history))
        for step in packets.remove(is_history).partition_by("time"):
            if gateway.stopping.wait(_STEP_SECONDS):
                return
            _send(gateway, step)
        log.info("the generated record has ended; the dashboard stays up")
        while not gateway.stopping.wait(1):
            pass


def _send(gateway: Gateway, packets: pl.DataFrame) -> None:
    gateway.intake.accept([gateway.intake.read("the demo", packets.write_csv().encode())])
