"""Run the command line in this process."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import NamedTuple
from unittest.mock import patch

import pytest

from motewatch.cli.app import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


def motewatch(*arguments):
    out, err = StringIO(), StringIO()
    with (
        patch.object(sys, "argv", ["motewatch", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return Run(stopped.value.code, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one line with which the program turns bad input away."""
    run = motewatch(*arguments)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1), run
    return run.err
