"""The report of a scan."""

from typing import Any

from motewatch.report.page import page, section, table


def scan_page(scan: Any) -> str:
    """The whole report."""
    return page(
        "Scan", section("Sensors", table(scan.sensors)), section("Incidents", table(scan.incidents))
    )
