"""Sustained rates and memory of `motewatch watch`, and Monitor.update beside river.

    python benchmarks/gateway.py SCRATCH [--quick]

SCRATCH is a folder on the disk to be measured; the stores made in it (about 1 GB) are removed.
A rate counts readings that are both durable and given to the monitor. Needs Mosquitto.
"""

import argparse
import getpass
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import psutil
from river.anomaly import HalfSpaceTrees
from river.preprocessing import MinMaxScaler

import motewatch
from motewatch.readings.generate import generate_network

STEPS_PER_POST = 10
WARM_STEPS = 300


def packets(sensors: int, steps: int) -> pl.DataFrame:
    """Time, sensor, temperature and humidity: two readings to a row."""
    return generate_network(sensors, days=steps / 144).frame()


def split(frame: pl.DataFrame, steps: int) -> list[pl.DataFrame]:
    piece = (pl.col("time").rank("dense") - 1) // steps
    return frame.with_columns(piece=piece).partition_by("piece", include_key=False)


def warm_and_rest(frame: pl.DataFrame, steps: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    times = frame["time"].unique().sort()
    return frame.filter(pl.col("time") < times[WARM_STEPS]), frame.filter(
        pl.col("time").is_between(times[WARM_STEPS], times[: WARM_STEPS + steps][-1])
    )


class Gateway:
    def __init__(self, process: subprocess.Popen, port: int) -> None:
        self.process = psutil.Process(process.pid)
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)

    def ask(self, path: str, body: bytes | None = None) -> dict:
        self.connection.request("GET" if body is None else "POST", path, body)
        answer = self.connection.getresponse()
        if answer.status != 200:
            raise RuntimeError(answer.read())
        return json.load(answer)

    def wait_for(self, messages: int) -> dict:
        while True:
            status = self.ask("/api/status")
            if status["failures"] or status["rejected"]:
                raise RuntimeError(status)
            if status["status"] == "ok" and status["messages"] >= messages > status["waiting"] == 0:
                return status
            time.sleep(0.05)

    def warm_up(self, frame: pl.DataFrame) -> dict:
        """Have every kernel compiled before the clock starts."""
        pieces = split(frame, WARM_STEPS // 3)
        for number, piece in enumerate(pieces, 1):
            self.ask("/readings", piece.write_csv().encode())
            status = self.wait_for(number)
        return status


@contextmanager
def started(command: list, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def gateway(scratch: Path, *sources: str):
    with tempfile.TemporaryDirectory(dir=scratch) as store:
        program = [sys.executable, "-c", "from motewatch.cli.app import main; main()"]
        command = [*program, "watch", *sources, "--store", store, "--listen", "127.0.0.1:0"]
        with started(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            for line in process.stderr:
                if port := re.search(rb"http://127.0.0.1:(\d+)", line):
                    break
            else:
                raise RuntimeError("the gateway did not start")
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Gateway(process, int(port[1]))


def over_http(scratch: Path, frame: pl.DataFrame, steps: int, write) -> tuple[int, float, list]:
    warm, rest = warm_and_rest(frame, steps)
    bodies = [write(piece).encode() for piece in split(rest, STEPS_PER_POST)]
    with gateway(scratch) as running:
        before, memory = running.warm_up(warm), []
        start = time.perf_counter()
        for body in bodies:
            running.ask("/readings", body)
            memory.append(running.process.memory_info().rss >> 20)
        after = running.wait_for(before["messages"] + len(bodies))
        seconds = time.perf_counter() - start
    return after["readings"] - before["readings"], seconds, memory


@contextmanager
def mosquitto(scratch: Path):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        sys.exit("Mosquitto is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        config = Path(folder, "mosquitto.conf")
        config.write_text(
            f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\nallow_anonymous true\n"
            "max_queued_messages 1000000\nlog_dest none\n"
        )
        with started([program, "-c", config]):
            yield port


def mqtt_packet(kind: int, body: bytes) -> bytes:
    """Packets are made beforehand, so that the sender leaves the cores to broker and gateway."""
    size = len(body)
    return bytes([kind, size] if size < 128 else [kind, size & 127 | 128, size >> 7]) + body


def over_mqtt(scratch: Path, frame: pl.DataFrame, steps: int) -> tuple[int, float]:
    warm, rest = warm_and_rest(frame, steps)
    stream = [mqtt_packet(0x10, b"\0\4MQTT\4\2\0\0\0\4load")]
    bodies = rest.drop("sensor").write_ndjson().encode().splitlines()
    for number, (sensor, body) in enumerate(zip(rest["sensor"], bodies, strict=True)):
        topic = sensor.encode()
        head = len(topic).to_bytes(2) + topic + (number % 65535 + 1).to_bytes(2)
        stream.append(mqtt_packet(0x32, head + body))
    with mosquitto(scratch) as port, gateway(scratch, f"mqtt://127.0.0.1:{port}/+") as running:
        before = running.warm_up(warm)
        with closing(socket.create_connection(("127.0.0.1", port))) as sender:
            answers = sender.makefile("rb")
            drain = threading.Thread(target=answers.read, args=(4 * len(stream),))
            drain.start()
            start = time.perf_counter()
            sender.sendall(b"".join(stream))
            running.wait_for(before["messages"] + rest.height)
            seconds = time.perf_counter() - start
            drain.join()
    return rest.height, seconds


def beside_river(frame: pl.DataFrame, steps: int, batch: int, sample: int) -> tuple[float, float]:
    """Readings a second. River has one default model for each series, on a few of the sensors."""
    warm, rest = warm_and_rest(frame, steps)
    monitor, batches = motewatch.Monitor(), split(rest, batch)
    for piece in split(warm, WARM_STEPS // 3):
        monitor.update(piece)
    start = time.perf_counter()
    for batch in batches:
        monitor.update(batch)
    ours = 2 * rest.height / (time.perf_counter() - start)

    seconds = count = 0
    for sensor in warm["sensor"].unique().sort()[:sample]:
        model = MinMaxScaler() | HalfSpaceTrees(seed=0)
        for value in warm.filter(sensor=sensor)["temperature"].drop_nulls():
            model.learn_one({"x": value})
        rows = [{"x": value} for value in rest.filter(sensor=sensor)["temperature"].drop_nulls()]
        start = time.perf_counter()
        for row in rows:
            model.score_one(row)
            model.learn_one(row)
        seconds, count = seconds + time.perf_counter() - start, count + len(rows)
    return ours, count / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--quick", action="store_true", help="50 sensors and a short record")
    parser.add_argument("--only", choices=["csv", "json", "mqtt", "river"])
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    sensors, steps = (50, 400) if options.quick else (1000, 5120)
    frame = packets(sensors, WARM_STEPS + steps)

    def row(name: str, work: str, rate: float, goal: float, note: str = "") -> None:
        print(f"| {name} | {work} | {rate:,.0f} | {goal:,.0f} | {rate / goal:.1f} | {note} |")

    print(f"{sensors:,} sensors with two variables each.\n")
    print("| path | work | per second | goal or peer | ratio | memory by quarter, MiB (peak) |")
    print("|---|---|--:|--:|--:|---|")
    forms = ("csv", pl.DataFrame.write_csv, steps), ("json", pl.DataFrame.write_json, steps // 5)
    for name, write, length in forms:
        if options.only in (None, name):
            readings, seconds, memory = over_http(options.scratch, frame, length, write)
            size = len(memory)
            peaks = [max(memory[size * part // 4 : size * (part + 1) // 4]) for part in range(4)]
            note = ", ".join(map(str, peaks))
            row(f"HTTP, {name.upper()}", f"{readings:,} readings", readings / seconds, 1e5, note)
    if options.only in (None, "mqtt"):
        messages, seconds = over_mqtt(options.scratch, frame, steps // 25)
        row("MQTT, QoS 1", f"{messages:,} messages", messages / seconds, 5000)
    if options.only in (None, "river"):
        for batch in (1, STEPS_PER_POST, 50):
            ours, theirs = beside_river(frame, steps // 5, batch, sample=10)
            row(f"Monitor.update, steps a call: {batch}", "river on 10 sensors", ours, theirs)


if __name__ == "__main__":
    main()
