"""Brokers, webhooks and gateways that a test starts on loopback, and clients for them."""

import getpass
import http.client
import json
import math
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import paho.mqtt.client as mqtt

from motewatch.gateway.server import running
from motewatch.gateway.settings import Settings
from motewatch.gateway.store import snapshot
from tests.browser import missing_tool

START = 1_750_000_000
PATIENCE = 240


def until(condition):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def query(folder, sql):
    with snapshot(folder) as db:
        return db.execute(sql).fetchall()


def fleet(steps, sensors=6, *, start=START, period=60, broken=lambda sensor, step: False):
    """Records of a fleet that agrees with itself, but reads 850 °C where ``broken``."""

    return [
        {
            "time": start + step * period,
            "sensor": f"s{sensor}",
            "temperature": 850.0 + step % 7
            if broken(sensor, step)
            else round(
                20 + 3 * math.sin(step / 40) + random.Random(step * 997 + sensor).gauss(0, 0.1), 3
            ),
        }
        for step in steps
        for sensor in range(sensors)
    ]


class Web:
    """An HTTP client for one gateway."""

    def __init__(self, address, gateway=None):
        self.address, self.gateway = address, gateway

    def request(self, method, path, body=None, **headers):
        """The status and the body of the answer. Write header names with underscores."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        place = self.address.removeprefix("http://")
        with closing(http.client.HTTPConnection(place, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            is_json = answer.getheader("content-type") == "application/json"
            return answer.status, (json.load(answer) if is_json else answer.read().decode())

    def get(self, path):
        status, body = self.request("GET", path)
        assert status == 200, body
        return body

    def post(self, body, path="/readings", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, body, **headers)

    def status(self):
        return self.get("/api/status")

    def settle(self):
        until(lambda: self.status()["waiting"] == 0)


@contextmanager
def gateway(folder, *sources, **options):
    """A gateway in this process."""
    with running(Settings(folder, sources, "127.0.0.1:0", **options)) as (service, address):
        yield Web(address, service)


class Program:
    """The ``motewatch`` program, with both its outputs gathered in a file."""

    def __init__(self, log, *arguments, **environment):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-c", "from motewatch.cli.app import main; main()"]
                + [str(argument) for argument in arguments],
                stdout=output,
                stderr=output,
                env={**os.environ, "no_proxy": "127.0.0.1", **environment},
            )

    def output(self):
        return self._log.read_text(encoding="utf-8")

    def web(self):
        def address():
            assert self.process.poll() is None, self.output()
            return re.search(r"http://[\d.]+:\d+", self.output())

        return Web(until(address)[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Mosquitto:
    """A broker with the settings that the manual recommends."""

    def __init__(self, folder, *lines):
        path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
        self._program = shutil.which("mosquitto", path=path)
        if self._program is None:
            missing_tool("Mosquitto is not installed")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / "mosquitto.conf"
        settings = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 1000000",
            "log_dest none",
            f"listener {self.port} 127.0.0.1",
            *(lines or ["allow_anonymous true"]),
        ]
        self._config.write_text("\n".join(settings) + "\n")

    def __enter__(self):
        self._process = subprocess.Popen([self._program, "-c", self._config])
        until(self._answers)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def _answers(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextmanager
    def client(self, prepare=lambda client: None):
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.reconnect_delay_set(1, 1)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            until(client.is_connected)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, *messages, retain=False, prepare=lambda client: None):
        with self.client(prepare) as client:
            sent = [client.publish(topic, body, 1, retain) for topic, body in messages]
            until(lambda: all(each.is_published() for each in sent))


@contextmanager
def webhook():
    """A server that lists the alerts it took in ``alerts``, and answers with ``answer``."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            answer = server.answer
            if answer == 200 and body:
                server.alerts.append(json.loads(body))
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts, server.answer = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hook/secret-path"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
