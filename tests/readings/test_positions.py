import math

import pytest

from motewatch import InputError
from motewatch.readings import read_positions
from tests.readings.files import read, said, series, table


def places(text):
    return read_positions(text.encode()).frame


@pytest.mark.parametrize(
    "text",
    [
        "sensor,x,y\n007,1.5,-2\nb,3,4\n",
        "Floor plan\n\nY;X;Node ID;Note\n-2;1,5;007;by the door\n4;3;b;\n",
        "007 1.5 -2\nb 3 4\n",
        "name,easting (km),northing (km)\n007,0.0015,-0.002\nb,0.003,0.004\nb,0.003,0.004\nc,,\n",
    ],
)
def test_metres(text):
    assert places(text).rows() == [("007", 1.5, -2), ("b", 3, 4)]


@pytest.mark.parametrize(
    "cells", ["47.125;-8.5", "47,125;-8,500", "47.125° N;8.5 W", "47°7'30''N;8°30'W"]
)
def test_degrees(cells):
    frame = places(f"Station;Latitude;Longitude\na;{cells}\n")
    assert frame.select("lat", "lon").rows() == [(47.125, -8.5)]


@pytest.mark.parametrize("ends", [(47, 8, 47.5, 9), (-17, 179.9, -17.2, -179.8), (89, 0, 89, 120)])
def test_distances_match_the_haversine_formula(ends):
    frame = places("sensor,lat,lon\na,{},{}\nb,{},{}\n".format(*ends))
    lat1, lon1, lat2, lon2 = map(math.radians, ends)
    across = math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    arc = 2 * math.asin(math.sqrt(math.sin((lat2 - lat1) / 2) ** 2 + across))
    assert math.dist(*frame.select("x", "y").rows()) == pytest.approx(6_371_009 * arc, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,lat,lon\na,120,30\n", "line 2: latitude 120.0.*swapped"),
        ("sensor,x,y\na,1,2\nb,near,2\nc,1,3\n", "line 3, column 'x': 'near'"),
        ("sensor,x,y\na,1,2\na,1,3\n", "'a' has two different positions"),
        ("sensor,floor\na,1\n", "need the columns sensor, x, y"),
        ("a 47.1234 8.5432\nb 47.1301 8.5377\n", "no header.*metres or degrees"),
    ],
)
def test_bad_positions(text, message):
    with pytest.raises(InputError, match=message):
        places(text)


def test_ids_match_despite_lost_zeros_and_letter_case(tmp_path):
    text = table("time,sensor,temp", "007,1", "North,2", "far,3")
    readings = read(text, b"sensor,x,y\n7,0,0\nnorth,1,1\n")
    assert readings.positions["sensor"].to_list() == ["007", "North"]
    assert "No position for 1 sensor: 'far'" in said(readings)
    (tmp_path / "other.csv").write_text("sensor,x,y\nz,0,0\n")
    with pytest.raises(InputError, match="none of its sensors"):
        read(text, tmp_path / "other.csv")


def test_positions_among_the_readings_ignore_lost_fixes():
    readings = read(table("time,sensor,lat,lon,alt,temp", "a,47.1,8.5,400,1", "a,0,0,0,1"))
    assert readings.positions.select("sensor", "lat", "lon").rows() == [("a", 47.1, 8.5)]
    assert list(series(readings)) == [("a", "temp")]


def test_x_and_y_are_a_position_only_if_they_stay_put():
    still = read(table("time,sensor,x,y,temp", "a,1,2,20.5", "b,3,4,20.5"))
    assert still.positions.rows() == [("a", 1, 2), ("b", 3, 4)]
    moving = read(table("time,sensor,x,y,temp", "a,1.5,2.5,20.5", "a,3.5,4.5,20.5"))
    assert moving.positions is None
    assert len(series(moving)) == 3
