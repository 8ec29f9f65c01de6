"""DL4J networks beside the real DL4J."""

import sys
from collections.abc import Iterator

from harness import ROOT, Row, best, cached, case, command, peak_mib, scratch

sys.path.append(str(ROOT / "tests" / "python"))
import nd4j_oracle

NETWORKS = {"tiny": (8, 2, 50), "500 MB": (2048, 30, 2)}  # width, depth, and restores to time


def rows(label: str, width: int, depth: int, runs: int) -> Iterator[Row]:
    path = cached(
        f"network-{depth}x{width}.zip",
        lambda path: nd4j_oracle.ask("save_wide_network", path, width=width, depth=depth),
    )
    peer = "DL4J restore, warm", min(nd4j_oracle.ask("time_restore", path) for _ in range(runs))
    jobs = {
        f"ls a {label} DL4J network": ["ls", path],
        f"Translate a {label} DL4J network to ONNX": ["convert", path, scratch("out.onnx")],
    }
    for job, arguments in jobs.items():
        seconds = best(command(*arguments))
        yield Row(job, "command", seconds, *peer, target=10, peak_mib=peak_mib(*arguments))


@case
def translate() -> Iterator[Row]:
    for label, settings in NETWORKS.items():
        yield from rows(label, *settings)
