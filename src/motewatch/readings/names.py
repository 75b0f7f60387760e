"""What a column's name says: its role, the quantity it measures, its unit and its logger."""

import re
from dataclasses import dataclass
from functools import lru_cache


def _vocabulary(text: str) -> dict[str, int]:
    """Map each word to its place in the list; earlier words are preferred."""
    return {word: place for place, word in enumerate(text.split())}


# These are compared with whole names, lower-cased and without spaces or punctuation.
TIME = _vocabulary(
    "time timestamp datetime utcdatetime ts measuredat observedat recordedat lastchanged createdat"
    " receivedat lastupdated lastseen zeitstempel messdatum datumzeit horodatage dateheure"
    " fechahora date datum fecha zeit uhrzeit heure hora tijd unixtime unix epoch utc when t dt"
)
SENSOR = _vocabulary(
    "sensor sensorid sensorname sensorindex entityid moteid mote nodeid node deviceid devicename"
    " device deveui devid stationid station stationname stationcode stn buoy loggerid logger"
    " meterid meter probeid probe machineid machine assetid turbine serial serialnumber sn"
    " macaddress mac capteur estacion messstelle gerat siteid site sitename sitecode locationid"
    " location room host source id name tag"
)
VARIABLE = _vocabulary(
    "variable variablename field parameter parametername param metric quantity observedproperty"
    " measure measurement measurementtype element var channel sensortype type kind name key"
)
VALUE = _vocabulary("value val reading state measurement datavalue result wert valeur valor v")
UNIT = _vocabulary("unit units unitofmeasurement uom einheit unite unidad")
LATITUDE = _vocabulary("lat latitude breite breitengrad latitud gpslat")
LONGITUDE = _vocabulary("lon longitude lng long lange langengrad longitud gpslon")
EAST = _vocabulary("x easting xcoord posx utmx")
NORTH = _vocabulary("y northing ycoord posy utmy")
ELEVATION = _vocabulary("elevation altitude alt elev")
COUNTER = _vocabulary(
    "# record recordnumber recordid rec recno entryid index idx row rowid rownumber line seq"
    " sequence sequencenumber fcnt framecounter counter sample samplenumber scan nr table"
    " minutesinyear dayofyear doy dayofweek weekday julianday timegps uptime millis firmwarever"
)
DAY_OF_YEAR = _vocabulary("doy dayofyear julianday jday")
TIME_PARTS = {
    "year": ("year", "yyyy", "yy", "yr", "jahr"),
    "month": ("month", "mo", "mon", "mm", "monat"),
    "day": ("day", "dd", "dy", "tag"),
    "hour": ("hour", "hh", "hr", "stunde"),
    "minute": ("minute", "min", "mn", "mm"),
    "second": ("second", "sec", "ss"),
}
_ROLES = frozenset([*TIME, *SENSOR, *VARIABLE, *UNIT, *COUNTER]).union(*TIME_PARTS.values())

# These are compared with the words of a name.
_LABELS = _vocabulary(
    "label labels flag flags flagged qc qa qartod quality status anomaly outlier fault faulty"
    " truth valid"
)
_QUANTITIES = {
    word: group.split()[0]
    for group in (
        "temperature temp temperatur temperatura tempc tempf tmp atmp airt airtc tair",
        "humidity hum humid rh relhum feuchte luftfeuchte humidite humedad",
        "pressure pres press baro barometer luftdruck druck pression presion",
        "dewpoint dew dewp taupunkt", "speed wspd wspm ws velocity", "direction dir wdir wd",
        "gust gst", "wind", "rain rainfall precip precipitation prcp niederschlag",
        "light lux illuminance luminosity brightness", "radiation solar irradiance ghi",
        "voltage volt volts vbat battv spannung", "current amps strom", "battery batt bat",
        "power watts leistung", "energy", "frequency", "moisture vwc", "conductivity cond ec",
        "oxygen o2 do", "level depth stage pegel", "flow discharge", "noise sound", "turbidity",
        "salinity", "vibration", "acceleration accel acc", "tilt", "distance", "weight", "snow",
        "rssi", "snr", "linkquality", "voc tvoc", "co2 eco2", "co", "no2", "nox", "so2", "o3",
        "nh3", "ch4", "ph", "uv", "aqi", "pm", "pm1", "pm2", "pm25", "pm10", "wtmp", "wvht",
    )
    for word in group.split()
}  # fmt: skip
# Words that tell apart two variables of one station rather than two sensors.
_QUALIFIERS = frozenset(
    _vocabulary(
        "min max avg mean std sd sum tot total median raw air soil water surface ambient ground sea"
        " ice relative absolute cf atm c f k x y z"
    )
)
_SENSOR_STEM = re.compile(
    r"(?:s|n|m|st|sensor|node|mote|station|site|device|dev|logger|probe|room|meter)\d+"
)
_UNIT_PART = (
    r"(?:[°º*]|deg(?:rees?)? ?)[cfkt]?|%(?: ?(?:rh|el|vol))?|[cfk]|cel(?:sius)?|fahrenheit|kelvin"
    r"|percent|[hkm]?pa|m?bar|psi|inhg|mmhg|[kcmµμun]?(?:m|g|l|v|a|s|w|wh|hz|j|mol|ohm)|volts?"
    r"|pp[mbt]|lu?x|db[am]?|ntu|fnu|psu|kn(?:ots?)?|kts?|mph|kmh|ft|in|nmi|sec|min|h|hr|dl|rpm"
    r"|meters?|metres?"
)
_UNIT = re.compile(rf"(?:(?:{_UNIT_PART})(?:\^?-?[123]|[²³])?(?:[/ ·.](?=.)|$)){{1,4}}", re.I)
_SPELLINGS = {"degc": "°C", "c": "°C", "cel": "°C", "celsius": "°C", "degf": "°F", "f": "°F"}
_SUFFIXES = {
    "degc": "°C", "celsius": "°C", "degf": "°F", "kelvin": "K", "pa": "Pa", "hpa": "hPa",
    "kpa": "kPa", "mbar": "mbar", "pct": "%", "ppm": "ppm", "ppb": "ppb", "knots": "knots",
}  # fmt: skip
_HOBO_TAIL = re.compile(r"\s*\((?=LGR S/N|SEN S/N)(.*)\)$")
_BRACKETED = re.compile(r"(.*?[^\s,])[\s,]*(?:\[([^\[\]]*)\]|\(([^()]*)\))")
_OFFSET = re.compile(r"[\s,(\[]+(?:GMT|UTC) ?(?:([+-])(\d\d?):?(\d\d)?)?[)\]]?$")
_LONGEST_NAME = 300


@dataclass(frozen=True, slots=True)
class Heading:
    """A column name taken apart. ``key`` is the name as the vocabularies spell it."""

    name: str
    key: str
    unit: str | None = None
    logger: str | None = None
    channel: str | None = None
    offset_minutes: int | None = None


def key_of(name: str) -> str:
    """Lower-case a name and drop its spaces, punctuation and common accents."""
    plain = name.casefold().translate(str.maketrans("äöüéèó", "aoueeo"))
    return "".join(filter(str.isalnum, plain)) or name.strip()


@lru_cache(maxsize=2**15)
def words_of(name: str) -> tuple[str, ...]:
    """Split ``"AirTemp_Avg"`` into air, temp and avg."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold().replace("é", "e").replace("ó", "o")))


def is_unit(text: str) -> bool:
    """Tell whether text is a unit of measurement, bare or in brackets."""
    return len(text) < 24 and (
        _UNIT.fullmatch(text) is not None or text[:1] + text[-1:] in ("[]", "()")
    )


def tidy_unit(text: str) -> str | None:
    """Strip a unit's brackets, and spell degrees one way."""
    unit = text.strip().strip("[]()").strip()
    return _SPELLINGS.get(key_of(unit.replace("º", "")), unit) if unit.strip("-") else None


@lru_cache(maxsize=2**15)
def heading(column: str) -> Heading:
    """Take apart a name such as ``"Temp, °C (LGR S/N: 123)"`` or ``"Date Time, GMT-07:00"``."""
    name, unit, offset, details = column.strip(), None, None, {}
    if len(name) > _LONGEST_NAME:
        return Heading(name, name)
    if tail := _HOBO_TAIL.search(name):
        name = name[: tail.start()]
        details = dict(re.findall(r"(LGR|SEN|LBL)[^:,]*: *([^,]+)", tail[1]))
    if zone := _OFFSET.search(name):
        name = name[: zone.start()]
        minutes = 60 * int(zone[2] or 0) + int(zone[3] or 0)
        offset = -minutes if zone[1] == "-" else minutes
    elif (parts := _BRACKETED.fullmatch(name)) and (parts[2] is not None or is_unit(parts[3])):
        name, unit = parts[1], tidy_unit(parts[2] or parts[3] or "")
    elif (cut := re.fullmatch(r"(.+?)(?:, *| +(?=[°%]))(.+)", name)) and (tail or is_unit(cut[2])):
        name, unit = cut[1], tidy_unit(cut[2])
    elif len(words := words_of(name)) > 1 and quantity(name):
        unit = _SUFFIXES.get(words[-1])
    channel = details.get("LBL") or details.get("SEN")
    return Heading(name, key_of(name), unit, details.get("LGR"), channel, offset)


def time_rank(name: str) -> int | None:
    """Say how surely a name is that of the time column, 0 being surest; None if it is not."""
    parts = heading(name)
    if parts.key in TIME:
        return TIME[parts.key]
    if {"time", "timestamp", "datetime", "date", "epoch", "zeit"} & set(words_of(parts.name)):
        return len(TIME)
    return None


def has_role(name: str) -> bool:
    """Tell whether a name is one that times, ids or counters go by."""
    return heading(name).key in _ROLES or time_rank(name) is not None or is_identifier(name)


def is_identifier(name: str) -> bool:
    """Tell whether a name is like ``gateway_id``, or that of a row index that lost its name."""
    words = words_of(name)
    return words[-1:] in (("id",), ("uuid",), ("eui",)) or words[:1] == ("unnamed",) or (
        words[:2] == ("index", "level")
    )  # fmt: skip


def is_label(name: str) -> bool:
    """Tell whether a name is that of a flag, label or quality code."""
    words = [word.rstrip("0123456789") for word in words_of(name)]
    measured = {"air", "water", "link", "signal"} & set(words) and "quality" in words
    return not measured and any(word in _LABELS for word in words)


@lru_cache(maxsize=2**15)
def quantity_words(name: str) -> tuple[str, ...]:
    """Return the words of a name that are physical quantities, without any trailing number."""
    stems = (word if word in _QUANTITIES else word.rstrip("0123456789") for word in words_of(name))
    return tuple(stem for stem in stems if stem in _QUANTITIES)


def quantity(name: str) -> tuple[str, ...]:
    """Return what a name measures, in words that synonyms share; empty if unknown."""
    return tuple(_QUANTITIES[word] for word in quantity_words(name))


def without_quantity(name: str) -> str:
    """Return what is left of ``"s1_temp"`` without its quantity, as it was written."""
    for word in quantity_words(name):
        name = re.sub(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{word})(?![a-z])", "", name)
    return name.strip(" _-.:/,")


def is_qualifier(text: str) -> bool:
    """Tell whether text has only words such as "soil" and "max", or nothing."""
    return all(word in _QUALIFIERS for word in words_of(text))


def is_sensor_name(name: str) -> bool:
    """Tell whether a name is like ``s03``, ``node_7`` or ``1042``."""
    key = key_of(name)
    return key.isdigit() or _SENSOR_STEM.fullmatch(key) is not None


def lettered_unit(name: str) -> str | None:
    """Return the unit of a variable named like ``temp_f``."""
    if quantity(name)[-1:] in (("temperature",), ("dewpoint",)):
        return {"c": "°C", "f": "°F", "k": "K"}.get(words_of(name)[-1])
    return None
