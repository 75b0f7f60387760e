"""Run the demo, the tests or the linters in .venv, which is set up on first use.

python dev.py demo | test | lint | wheel
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = "Scripts" if os.name == "nt" else "bin"


def run(home, program, *arguments, cwd=ROOT, **variables):
    command = [home / PROGRAMS / program, *arguments]
    if code := subprocess.run(command, cwd=cwd, env=os.environ | variables).returncode:
        sys.exit(code)


def environment(extras=""):
    """Install the project, unless that was done since pyproject.toml last changed."""
    home = ROOT / ".venv"
    if not (home / "pyvenv.cfg").exists():
        venv.create(home, with_pip=True)
    stamp, wanted = home / f"installed-{extras}", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print("Installing into .venv ...", flush=True)
        run(home, "python", "-m", "pip", "install", "-qe", f".[{extras}]" if extras else ".")
        stamp.write_bytes(wanted)
    return home


def demo(*arguments):
    run(environment(), "motewatch", "demo", *arguments)


def test(*arguments):
    home = environment("test,cluster")
    run(
        home,
        "pytest",
        "-q",
        "-n",
        "logical",
        "--maxprocesses",
        "4",
        "--dist",
        "loadfile",
        *arguments,
    )
    if not arguments:
        run(home, "pytest", "-q", "-n", "2", "-m", "twin", NUMBA_DISABLE_JIT="1")


def lint():
    home = environment("lint")
    run(home, "ruff", "check")
    run(home, "ruff", "format", "--check")
    run(home, "mypy")
    run(home, "lint-imports")


def wheel():
    """Build the wheel, then use it as a user would, far from the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run(environment("lint"), "python", "-m", "build", "--outdir", scratch / "dist")
        venv.create(home := scratch / "venv", with_pip=True)
        run(home, "python", "-m", "pip", "install", "-q", *(scratch / "dist").glob("*.whl"))
        run(home, "motewatch", "demo", "--out", "demo", cwd=scratch)
        run(home, "motewatch", "scan", "demo/demo-readings.csv", "--out", "scan", cwd=scratch)
        if not (scratch / "scan" / "report.html").exists():
            sys.exit("the installed wheel wrote no report")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (demo, test, lint, wheel)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
