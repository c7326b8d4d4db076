"""Set up Firth in .venv, then run it: `python3 run.py demo`, `python3 run.py test`, or any other `firth` command."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install this checkout, unless that was done since its requirements last changed."""
    stamp, requirements = ROOT / ".venv" / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    print("Installing Firth in .venv. This takes a minute, once.", file=sys.stderr)
    if not PYTHON.with_name("pip" + PYTHON.suffix).exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed.")
    stamp.write_bytes(requirements)


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Firth needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("[test]")
        return subprocess.call([PYTHON, "-m", "pytest", "--numprocesses=2", *arguments[1:]], cwd=ROOT)
    install("")
    return subprocess.call([PYTHON, "-m", "firth", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
