"""The reference FlatBuffers compiler, as a reader and a writer of JSON."""

import json
import subprocess

from command import ROOT

SAMEDIFF = ROOT / "schema" / "samediff.fbs"


def write(path, data, schema=SAMEDIFF):
    source = path.with_suffix(".flatc.json")
    source.write_text(json.dumps(data))
    subprocess.run(["flatc", "--no-warnings", "-b", schema, source], cwd=path.parent, check=True)
    return source.with_suffix(".bin").rename(path)


def read(path, folder, schema=SAMEDIFF, *more):
    options = ["--no-warnings", "--json", "--strict-json", "--raw-binary", "--defaults-json"]
    subprocess.run(["flatc", *options, *more, "-o", folder, schema, "--", path], check=True)
    return json.loads((folder / f"{path.stem}.json").read_text())
