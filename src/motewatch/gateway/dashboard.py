"""The live page: the report's views of the latest verdicts, under a strip on the gateway."""

import json
import threading
import time
from importlib.resources import files
from pathlib import Path

from motewatch.api.result import ScanResult
from motewatch.gateway.results import recent_result
from motewatch.report.page import element
from motewatch.report.scan import scan_data, scan_page

_POINTS = 100_000
_FRESH_SECONDS = 1.0
_REST_FACTOR = 10


class Dashboard:
    """Builds each view once for all who ask, and so seldom that judging keeps the processor."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._turn = threading.RLock()
        self._result: ScanResult | None = None
        self._data: str | None = None
        self._stale_at = 0.0

    def result(self) -> ScanResult:
        """The latest verdicts and incidents."""
        with self._turn:
            if self._result is None or time.monotonic() >= self._stale_at:
                started, first = time.monotonic(), self._result is None
                self._result, self._data = recent_result(self._folder), None
                now = time.monotonic()
                rest = 0 if first else _REST_FACTOR * (now - started)  # The first may compile.
                self._stale_at = now + min(max(_FRESH_SECONDS, rest), 15)
            return self._result

    def data(self) -> str:
        """What the views draw, as JSON."""
        with self._turn:
            result = self.result()
            if self._data is None:
                self._data = json.dumps(scan_data(result, _POINTS), separators=(",", ":"))
            return self._data

    def page(self) -> str:
        """The whole page, which then keeps itself up to date."""
        return scan_page(
            self.result(),
            element("section", id="gateway", aria_live="polite"),
            title="Live fleet",
            scripts=[(files(__package__) / "dashboard.js").read_text(encoding="utf-8")],
            max_points=_POINTS,
        )
