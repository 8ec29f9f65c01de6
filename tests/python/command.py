"""Runs the built command, as a user would."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSLATE_BUILD", ROOT / "build" / "dev"))
TENSLATE = BUILD / "tenslate"


def run(*arguments, status=0, **options):
    """The finished process. `out` and `err` are its output as text; `stdout` stays bytes."""
    done = subprocess.run([TENSLATE, *map(str, arguments)], capture_output=True, **options)
    done.out = done.stdout.decode(errors="replace")
    done.err = done.stderr.decode()
    assert done.returncode == status, done.err or done.out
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
