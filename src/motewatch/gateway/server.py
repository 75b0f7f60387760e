"""Run a gateway and its web server, in the background or until the process is told to stop."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from motewatch.core.errors import InputError, MotewatchError
from motewatch.core.text import printable
from motewatch.gateway.service import Gateway
from motewatch.gateway.settings import Settings
from motewatch.gateway.web import build_app

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 900  # Under the 1,024 open files that a process is commonly allowed.


@contextmanager
def running(settings: Settings) -> Iterator[tuple[Gateway, str]]:
    """Run a gateway for the length of a ``with`` block; yields it and its web address."""
    with Gateway(settings) as gateway, _listen(*settings.address()) as listener:
        config = uvicorn.Config(
            build_app(gateway),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        host, port = listener.getsockname()[:2]
        thread.start()
        try:
            yield gateway, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join()
    if gateway.crash is not None:
        raise MotewatchError(f"the gateway stopped: {gateway.crash!r}") from gateway.crash


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}; choose another --listen"
        ) from None
    # Connections inherit this. Without it, each answer's body waits some 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Lines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(f"motewatch: {record.message}")


@contextmanager
def in_terminal(settings: Settings) -> Iterator[Gateway]:
    """`running` as a program: it logs to standard error, and SIGTERM acts like Ctrl-C."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines())
    logger = logging.getLogger("motewatch")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running(settings) as (gateway, address):
            log.info("listening on %s; the dashboard is there, and Ctrl-C stops", address)
            try:
                yield gateway
            except KeyboardInterrupt:
                log.info("stopping")
    finally:
        signal.signal(signal.SIGTERM, previous)
        logger.removeHandler(handler)


def watch(settings: Settings) -> None:
    """Run a gateway until the process is interrupted or terminated."""
    with in_terminal(settings) as gateway:
        while not gateway.stopping.wait(1):  # On Windows, an endless wait misses Ctrl-C.
            pass
