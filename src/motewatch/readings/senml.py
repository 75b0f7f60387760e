"""SenML in JSON (RFC 8428)."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from motewatch.core.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RELATIVE_BELOW = 2**28
_BASE_FIELDS = ("bn", "bt", "bu", "bv", "bs")
# What a unit measures, for records whose name does not say.
_QUANTITIES = {
    "Cel": "temperature", "K": "temperature", "%RH": "humidity", "%EL": "battery",
    "Pa": "pressure", "hPa": "pressure", "V": "voltage", "A": "current", "W": "power",
    "lx": "light", "lat": "lat", "lon": "lon",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Measurement:
    """One resolved record. A position comes as the variables ``lat`` and ``lon``."""

    time: datetime
    sensor: str
    variable: str
    value: float
    unit: str | None


def is_senml(document: Any) -> bool:
    """Tell whether parsed JSON is a SenML pack."""
    if not isinstance(document, list) or not all(isinstance(each, dict) for each in document):
        return False
    known = {*_BASE_FIELDS, "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"}
    first = document[0].keys() if document else set()
    return "bn" in first or ("n" in first and first <= known)


def _number(fields: dict[str, Any], name: str) -> float:
    value = fields.get(name, 0)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{name!r} must be a number")
    return float(value)


def _resolve(fields: dict[str, Any], now: datetime | None) -> Measurement:
    seconds = _number(fields, "bt") + _number(fields, "t")
    start = _EPOCH if seconds >= _RELATIVE_BELOW else now
    if start is None:
        raise ValueError("its time is relative to when it was sent, which a file does not record")
    base, name = str(fields.get("bn") or ""), str(fields.get("n") or "")
    if not base:
        cut = max(name.rfind("/"), name.rfind(":") if not name.startswith("urn:") else -1)
        base, name = (name[:cut], name[cut + 1 :]) if cut > 0 else (name, "")
    unit = fields.get("u", fields.get("bu"))
    unit = None if unit is None else str(unit)
    variable = name.strip(":/") or _QUANTITIES.get(unit or "", unit or "value")
    key = "v" if "v" in fields else "s"
    return Measurement(
        start + timedelta(seconds=seconds),
        base.rstrip(":/.-_") or base,
        unit if unit in ("lat", "lon") else variable,
        _number(fields, f"b{key}") + _number(fields, key),
        unit,
    )


def parse_senml(pack: list[dict[str, Any]], now: datetime | None = None) -> list[Measurement]:
    """Resolve a pack's numeric records; those with text, data or Boolean values give nothing.

    The base name is the sensor and the name is the variable. Times are in UTC, and those below
    2**28 count from ``now``.
    """
    base: dict[str, Any] = {}
    measurements = []
    for number, record in enumerate(pack, 1):
        base |= {name: record[name] for name in _BASE_FIELDS if name in record}
        if "v" in record or "s" in record:
            try:
                measurements.append(_resolve(base | record, now))
            except (ValueError, OverflowError) as error:
                raise InputError(f"SenML record {number}: {error}") from error
    return measurements
