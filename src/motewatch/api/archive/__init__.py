"""Scan archives that are larger than memory, piece by piece, here or on a cluster."""

from motewatch.api.archive.result import ArchiveResult
from motewatch.api.archive.run import scan_archive
from motewatch.api.archive.source import is_archive

__all__ = ["ArchiveResult", "is_archive", "scan_archive"]
