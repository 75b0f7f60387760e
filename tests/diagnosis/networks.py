"""Small networks for tests, made independently of the package's generator and of its training."""

from datetime import datetime

import numpy as np
import polars as pl
from scipy.signal import lfilter

import motewatch

START = np.datetime64(datetime(2024, 5, 20), "us")
STEP = np.timedelta64(10, "m")
DAY = 144


def slow(rng, shape, keep):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal(shape))


def weather(sensors=10, steps=1440, seed=0):
    """Temperatures [sensors, steps] that usually agree to about 0.25 degrees."""
    rng = np.random.default_rng(seed)
    cycle = 4 * np.sin(2 * np.pi * np.arange(steps) / DAY)
    common = 18 + cycle + 1.5 * lfilter([0.1], [1, -0.9], slow(rng, steps, 0.997))
    own = 0.15 * slow(rng, (sensors, steps), 0.95) + rng.normal(0, 0.06, (sensors, steps))
    return common + rng.normal(0, 0.6, (sensors, 1)) + own


def humidity(temperature, seed=1):
    return 110 - 2.6 * temperature + 0.6 * slow(np.random.default_rng(seed), temperature.shape, 0.8)


def in_a_row(sensors):
    return pl.DataFrame({"sensor": names(sensors), "x": 10.0 * np.arange(sensors), "y": 0.0})


def names(sensors):
    return [f"s{sensor:02}" for sensor in range(sensors)]


def at(step):
    return (START + step * STEP).item()


def frame(temperature=None, digits=2, step=STEP, **variables):
    """Long form in time order, without the rows that hold no value."""
    if temperature is not None:
        variables = {"temperature": temperature, **variables}
    sensors, steps = next(iter(variables.values())).shape
    return pl.DataFrame(
        {
            "time": np.repeat(START + np.arange(steps) * step, sensors),
            "sensor": names(sensors) * steps,
            **{name: values.T.ravel().round(digits) for name, values in variables.items()},
        },
        nan_to_null=True,
    ).filter(pl.any_horizontal(pl.col(list(variables)).is_not_null()))


def scan(temperature=None, sensors=None, config=None, **variables):
    return motewatch.scan(frame(temperature, **variables), sensors, config=config)


def grid(readings, column, variable=None):
    """One column of complete readings as [sensors, steps]."""
    rows = readings.filter(pl.col("variable") == (variable or readings["variable"][0]))
    return rows.sort("sensor", "time")[column].to_numpy().reshape(rows["sensor"].n_unique(), -1)


def flagged(readings, variable=None):
    return np.isin(grid(readings, "flag", variable), (3, 4))


def told(result):
    """Each incident's kind and sensors."""
    return sorted(result.incidents.select("kind", "sensors").rows())
