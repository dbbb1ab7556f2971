"""Runs clang-tidy on each C++ file of a finished build that has changed since it last passed."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs(build: Path, entry: dict[str, str]) -> list[Path]:
    """The source and every header that Ninja saw the compiler read."""
    target = entry["command"].rpartition(" -o ")[2].partition(" -c ")[0]
    listing = subprocess.check_output(["ninja", "-t", "deps", target], cwd=build, text=True)
    headers = [build / line.strip() for line in listing.splitlines()[1:] if line]
    return [Path(entry["file"]), *headers]


def passes(build: Path, entry: dict[str, str]) -> bool:
    files = [Path(__file__), ROOT / ".clang-tidy", *inputs(build, entry)]
    key = hashlib.sha256("".join([entry["command"], *map(digest, files)]).encode())
    stamp = build / "tidy" / key.hexdigest()
    if stamp.exists():
        return True
    command = ["clang-tidy-14", "-p", str(build), "--quiet", entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.parent.mkdir(exist_ok=True)
    stamp.touch()
    return True


def main(build: Path) -> int:
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
        if (file := Path(entry["file"])).suffix == ".cpp"
        and not any(file.is_relative_to(foreign) for foreign in (build, ROOT / ".venv"))
        and file.is_relative_to(ROOT)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, build), entries))
    print(f"{sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
