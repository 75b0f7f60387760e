"""The HTTP interface: readings in; the dashboard, JSON, health and metrics out."""

import asyncio
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from motewatch.core.errors import InputError
from motewatch.gateway.alerts import read_alerts
from motewatch.gateway.dashboard import Dashboard
from motewatch.gateway.guard import Guard
from motewatch.gateway.records import plain_rows, time_text
from motewatch.gateway.service import COUNTERS, Gateway
from motewatch.gateway.store import StoreError, snapshot
from motewatch.readings import ReadOptions
from motewatch.readings.payloads import MOST_BYTES
from motewatch.readings.zones import check_zone

MOST_BYTES_AT_ONCE = 8 * MOST_BYTES
MOST_LISTED = 10_000
_LARGE_BYTES = 256 << 10
_STALL_SECONDS = 60
_TOO_LARGE = f"the body is over {MOST_BYTES >> 20} MiB; send it in parts"
_RETRY = {"Retry-After": "5"}
# The reading options of `scan` are query parameters here, and the reader's advice is put that way.
_ONE = {
    **{f"{name}-column": name for name in ("time", "sensor", "variable")},
    **{name: name for name in ("layout", "timezone", "decimal", "separator", "encoding")},
    "date-order": "date_order",
    "time-format": "time_format",
}
_MANY = {"value-column": "values", "columns": "columns", "missing": "missing"}
_FLAG = re.compile(rf"--({'|'.join([*_ONE, *_MANY])})(?: (dmy|mdy|ymd|long|wide)\b)?")
_GAUGES = {
    "sensors": "Sensors in the store.",
    "waiting": "Stored readings that the monitor has yet to be given.",
    "open_incidents": "Incidents that are still going on.",
    "undelivered": "Alerts that wait for the slowest sink.",
}


class _Inbox:
    """``POST /readings``, within a fixed budget of memory."""

    def __init__(self, gateway: Gateway) -> None:
        self._intake = gateway.intake
        self._held = 0
        self._large = asyncio.Semaphore(2)  # Parsed, a body is many times its size.

    async def post(self, request: Request) -> Response:
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise HTTPException(415, "the only Content-Encoding understood is gzip")
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type.startswith("multipart/"):
            raise HTTPException(415, "send the file as the body: curl --data-binary @FILE")
        body = bytearray()
        try:
            await self._receive(request, body)
            job = self._store, request, bytes(body), encoding, media_type
            if len(body) < _LARGE_BYTES and encoding == "identity":
                return await run_in_threadpool(*job)
            async with self._large:
                return await run_in_threadpool(*job)
        finally:
            self._held -= len(body)

    async def _receive(self, request: Request, body: bytearray) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_STALL_SECONDS) as deadline:
                async for chunk in request.stream():
                    deadline.reschedule(loop.time() + _STALL_SECONDS)
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > MOST_BYTES:
                        raise HTTPException(413, _TOO_LARGE)
                    if self._held > MOST_BYTES_AT_ONCE:
                        raise HTTPException(503, "too many large bodies at once", _RETRY)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not arrive in full") from None

    def _store(self, request: Request, body: bytes, encoding: str, media_type: str) -> Response:
        message = self._intake.read(
            f"HTTP client {request.client.host if request.client else ''}",
            _gunzip(body) if encoding == "gzip" else body,
            sensor=request.query_params.get("sensor"),
            media_type=media_type,
            options=_options(request, self._intake.options),
        )
        try:
            self._intake.accept([message])
        except StoreError as error:
            raise HTTPException(503, f"nothing was stored: {error}", _RETRY) from None
        if message.reason is not None:
            raise HTTPException(400, _FLAG.sub(_as_parameter, message.reason))
        counts = {"stored": message.stored, "duplicates": message.given - message.stored}
        return _json({**counts, "notes": message.payload.notes})


def _options(request: Request, usual: ReadOptions) -> ReadOptions:
    given = request.query_params
    changes: dict[str, Any] = {field: given[name] for name, field in _ONE.items() if name in given}
    for name, field in _MANY.items():
        if name in given:
            changes[field] = [part for value in given.getlist(name) for part in value.split(",")]
    try:
        if changes.get("timezone"):
            check_zone(changes["timezone"])
        return replace(usual, **changes)
    except InputError as error:
        raise HTTPException(400, _FLAG.sub(_as_parameter, str(error))) from None


def _as_parameter(flag: re.Match[str]) -> str:
    return f"?{flag[1]}={flag[2] or ''}"


def _gunzip(body: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    try:
        plain = inflater.decompress(body, MOST_BYTES + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not gzip: {error}") from None
    if len(plain) > MOST_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    if not inflater.eof or inflater.unused_data:
        raise HTTPException(400, "the body is not exactly one whole gzip stream")
    return plain


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value) + "\n", status, headers, JSONResponse.media_type)


def _whole(request: Request, name: str, default: int, most: int = 2**62) -> int:
    text = request.query_params.get(name, str(default))
    if not text.isdecimal() or len(text) > 19 or int(text) > most:
        raise HTTPException(400, f"{name} must be a whole number from 0 to {most:,}")
    return int(text)


def _limit(request: Request) -> int:
    return _whole(request, "limit", 1000, MOST_LISTED)


class _Views:
    """Everything that is read with GET."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._folder = gateway, gateway.store.folder
        self._dashboard = Dashboard(self._folder)

    def page(self, request: Request) -> Response:
        return HTMLResponse(self._dashboard.page())

    def view(self, request: Request) -> Response:
        return Response(self._dashboard.data(), media_type=JSONResponse.media_type)

    def health(self, request: Request) -> Response:
        status = self._gateway.status()
        return _json(status, 503 if status["status"] == "down" else 200)

    def status(self, request: Request) -> Response:
        return _json(self._gateway.status())

    def metrics(self, request: Request) -> Response:
        status = self._gateway.status()
        figures = [
            ("healthy", "gauge", "1 if nothing is wrong, else 0.", int(status["status"] == "ok")),
            *((name, "gauge", text, status[name]) for name, text in _GAUGES.items()),
            *((f"{name}_total", "counter", text, status[name]) for name, text in COUNTERS.items()),
        ]
        form = "# HELP motewatch_{0} {2}\n# TYPE motewatch_{0} {1}\nmotewatch_{0} {3}\n"
        text = "".join(form.format(*figure) for figure in figures)
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    def sensors(self, request: Request) -> Response:
        return _json(plain_rows(self._dashboard.result().sensors))

    def readings(self, request: Request) -> Response:
        wanted = {k: v for k, v in request.query_params.items() if k in ("sensor", "variable")}
        readings = self._dashboard.result().readings
        chosen = readings.filter(**wanted) if wanted else readings
        return _json(plain_rows(chosen.sort("time", maintain_order=True).tail(_limit(request))))

    def incidents(self, request: Request) -> Response:
        states = {None: "0, 1", "true": "1", "false": "0"}.get(request.query_params.get("open"))
        if states is None:
            raise HTTPException(400, "open must be true or false")
        query = f"SELECT json FROM incidents WHERE open IN ({states}) AND id < ? ORDER BY id DESC"
        bounds = _whole(request, "before", 2**62), _limit(request)
        with snapshot(self._folder) as db:
            return _json([json.loads(row[0]) for row in db.execute(f"{query} LIMIT ?", bounds)])

    def alerts(self, request: Request) -> Response:
        with snapshot(self._folder) as db:
            return _json(read_alerts(db, _whole(request, "after", 0), _limit(request)))

    def rejected(self, request: Request) -> Response:
        query = """SELECT id, stored, source, reason, substr(payload, 1, 500) FROM rejected
                   WHERE id < ? ORDER BY id DESC LIMIT ?"""
        with snapshot(self._folder) as db:
            rows = db.execute(query, (_whole(request, "before", 2**62), _limit(request))).fetchall()
        return _json(
            [
                {
                    "id": number,
                    "time": time_text(stored),
                    "source": source,
                    "reason": reason,
                    "payload": (payload or b"").decode(errors="backslashreplace"),
                }
                for number, stored, source, reason, payload in rows
            ]
        )


def _explain(request: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)


def build_app(gateway: Gateway) -> ASGIApp:
    """The web application of a gateway."""
    views = _Views(gateway)
    pages: dict[str, Callable[[Request], Response]] = {
        "/": views.page,
        "/health": views.health,
        "/metrics": views.metrics,
        "/api/alerts": views.alerts,
        "/api/incidents": views.incidents,
        "/api/readings": views.readings,
        "/api/rejected": views.rejected,
        "/api/sensors": views.sensors,
        "/api/status": views.status,
        "/api/view": views.view,
    }
    routes = [Route("/readings", _Inbox(gateway).post, methods=["POST"])]
    routes += (Route(path, view) for path, view in pages.items())
    app = Starlette(routes=routes, exception_handlers={HTTPException: _explain})
    return Guard(app, gateway.settings.token)
