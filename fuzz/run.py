"""Runs the fuzz targets, seeded from the tests' own samples. Findings go to build/fuzz/findings."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "python"))

import nd4j_oracle  # noqa: E402
import samples  # noqa: E402
from command import TENSLATE, ls  # noqa: E402

WORK = ROOT / "build" / "fuzz"
LARGEST_INPUT = 16384
# The targets that take a format's samples beside the format's own.
ALSO = {
    "onnx": ["protobuf"],
    "onnx-tensor": ["protobuf"],
    "arrow-tensor": ["flatbuffers"],
    "samediff": ["flatbuffers", "translate"],
}


def make_seeds() -> None:
    folder = WORK / "samples"
    for stale in (folder, WORK / "seeds"):
        shutil.rmtree(stale, ignore_errors=True)
    folder.mkdir(parents=True)

    def add(target: str, name: str, content: bytes) -> None:
        (WORK / "seeds" / target).mkdir(parents=True, exist_ok=True)
        (WORK / "seeds" / target / name).write_bytes(content)

    for path in [samples.make(folder, name) for name in samples.SAMPLES]:
        name = ls(path)["format"]
        for target in ("any", name, *ALSO.get(name, [])):
            add(target, path.name, path.read_bytes())
        dump = subprocess.run([TENSLATE, "dump", path], capture_output=True)
        if dump.returncode == 0:
            add("pack", path.name, dump.stdout)
    for path in sorted(nd4j_oracle.built_cases()[0].glob("*.fb")):
        if path.stat().st_size <= LARGEST_INPUT:
            for target in ("samediff", "translate"):
                add(target, path.name, path.read_bytes())
    for path in sorted(nd4j_oracle.built_networks()[0].glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            if "coefficients.bin" not in archive.namelist():
                continue
            row = archive.read("coefficients.bin")
            text = json.dumps(json.loads(archive.read("configuration.json")), separators=(",", ":"))
        if len(row) + len(text) < LARGEST_INPUT:
            add("dl4j-network", path.stem, len(row).to_bytes(2, "little") + row + text.encode())


def fuzz(target: str, limit: list[str]) -> bool:
    corpus = WORK / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    log = WORK / f"{target}.log"
    with log.open("w") as output:
        done = subprocess.run(
            [
                *(WORK / "fuzz" / "fuzzer", corpus, WORK / "seeds" / target, *limit),
                *(f"-max_len={LARGEST_INPUT}", "-timeout=60", "-malloc_limit_mb=256"),
                *("-print_final_stats=1", f"-artifact_prefix={WORK}/findings/{target}-"),
            ],
            env=os.environ | {"FUZZ_TARGET": target},
            stderr=output,
        )
    text = log.read_text(errors="replace")
    executions = re.findall(r"number_of_executed_units: (\d+)", text) or ["no"]
    verdict = f"FAILED\n{text[-4000:]}" if done.returncode else "ok"
    print(f"{target:14}{executions[0]:>10} executions  {verdict}", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--runs", type=int, help="this many inputs instead, from a fixed seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    make_seeds()
    (WORK / "findings").mkdir(exist_ok=True)
    targets = options.targets or sorted(path.name for path in (WORK / "seeds").iterdir())
    timed = [f"-max_total_time={options.seconds}"]
    limit = ["-seed=1", f"-runs={options.runs}"] if options.runs else timed
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, limit), targets))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
