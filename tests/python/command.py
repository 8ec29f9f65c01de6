"""Runs the built command, as a user would."""

import gzip
import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSLATE_BUILD", ROOT / "build" / "dev"))
TENSLATE = BUILD / "tenslate"


def run(*arguments, status=0, **options):
    """The finished process. `out` and `err` are its output as text; `stdout` stays bytes.

    With `status=None` it may end in any way.
    """
    done = subprocess.run([TENSLATE, *map(str, arguments)], capture_output=True, **options)
    done.out = done.stdout.decode(errors="replace")
    done.err = done.stderr.decode()
    assert status in (None, done.returncode), done.err or done.out
    return done


def ls(path, *options):
    return json.loads(run("ls", path, "--json", *options).stdout)


def cat(path, name, *options):
    return run("cat", *options, "--", path, name).stdout


def findings(path, *options, status=1):
    return json.loads(run("verify", path, "--json", *options, status=status).stdout)["findings"]


def refusal(*arguments):
    """The message of a job that must fail."""
    return run(*arguments, status=2).err


def written(folder):
    """Its files by name, unzipped: ISA-L 2.30 may deflate the same text in two ways."""
    return {
        path.name: gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in folder.iterdir()
    }


def measured(line, most_mib=None, status=0):
    """The output of a command line, which must stay under `most_mib` of resident memory."""
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-q", "-f%M", "-o", "peak", TENSLATE, *line.split()],
        capture_output=True,
        text=True,
    )
    with open("peak") as report:
        peak = int(report.read()) / 1024
    print(f"\n{line}: {time.perf_counter() - start:.2f} s, {peak:.0f} MiB", end="")
    assert done.returncode == status, done.stderr
    assert most_mib is None or peak < most_mib
    return done.stdout
