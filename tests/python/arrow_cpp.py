"""Arrow C++, the only other reader of SparseTensor messages, as the program arrow_oracle."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from command import ROOT

SOURCE = ROOT / "tests" / "oracles" / "arrow_oracle.cc"


def oracle(*arguments):
    """What the program prints. It is built on first use, against the pyarrow wheel's library."""
    program = ROOT / "build" / "oracles" / f"arrow_oracle-{pa.__version__}"
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        program.parent.mkdir(parents=True, exist_ok=True)
        library = min(Path(pa.__file__).parent.glob("libarrow.so.*"))
        partial = f"{program}.{os.getpid()}"
        flags = ["-std=c++20", "-O1", "-isystem", pa.get_include(), f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["g++", *flags, SOURCE, library, "-o", partial], check=True)
        os.rename(partial, program)
    return subprocess.check_output([program, *map(str, arguments)], text=True)


def read_messages(path):
    """What Arrow C++ says of each message, with the dense array under "values"."""
    with tempfile.TemporaryDirectory() as folder:
        return [
            dict(line.split("=") for line in text.splitlines())
            | {"values": np.load(f"{folder}/{index}.npy")}
            for index, text in enumerate(oracle("dense", path, folder).split("\n\n")[:-1])
        ]
