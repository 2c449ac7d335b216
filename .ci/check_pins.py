"""Check that constraints.txt pins every dependency, to a version with wheels for every platform.

To change a pin, edit constraints.txt and run `make pins`.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

PYTHONS = ["3.11.0", "3.12.0", "3.13.0", "3.14.0"]


class Target(NamedTuple):
    platform: str
    python: str
    macos: str = ""


TARGETS = [
    *(Target("x86_64-manylinux_2_28", python) for python in PYTHONS),
    *(Target("aarch64-manylinux_2_28", python) for python in PYTHONS),
    *(Target("x86_64-pc-windows-msvc", python) for python in PYTHONS),
    *(Target("aarch64-apple-darwin", python, "14.0") for python in PYTHONS),
    # For Python 3.14, onnxruntime has no wheel for macOS 13 or for Intel Macs.
    *(Target("aarch64-apple-darwin", python, "13.0") for python in PYTHONS[:-1]),
    *(Target("x86_64-apple-darwin", python, "13.0") for python in PYTHONS[:-1]),
]


def problem_with(target: Target) -> str:
    """Why the pins cannot be installed on this target, or "" if they can."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--extra=dev"]
    command += ["--constraint=constraints.txt", "--only-binary=:all:", "--system-certs"]
    command += ["--no-binary=quotequail"]  # It has no wheel, but is pure Python.
    command += [f"--python-platform={target.platform}", f"--python-version={target.python}"]
    command += ["--quiet", "--no-header", "--no-annotate"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": target.macos or "14.0"}
    resolved = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    if resolved.returncode:
        return resolved.stderr
    lines = Path("constraints.txt").read_text(encoding="utf-8").splitlines()
    unpinned = set(resolved.stdout.split()) - {line.partition(" ")[0] for line in lines}
    return f"constraints.txt lacks {', '.join(sorted(unpinned))}" if unpinned else ""


def main() -> None:
    with ThreadPoolExecutor(2) as pool:
        problems = dict(zip(TARGETS, pool.map(problem_with, TARGETS), strict=True))
    if report := [f"{' '.join(target)}: {text}" for target, text in problems.items() if text]:
        sys.exit("\n".join(report))
    print(f"The pins resolve for all {len(TARGETS)} pairs of platform and Python.")


if __name__ == "__main__":
    main()
