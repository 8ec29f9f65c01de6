"""DL4J networks beside the real DL4J."""

import sys
from collections.abc import Iterator
from functools import partial

import tenslate
from harness import ROOT, Row, best, cached, cases, command, peak_mib, scratch

from jobs import listing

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
    if label == "tiny":
        # Starting a process takes longer than these jobs, and the peer's time leaves out the JVM's.
        works = partial(listing, path), partial(tenslate.convert, path, scratch("out.onnx"))
        for job, work in zip(jobs, works, strict=True):
            yield Row(job, "Python", best(work), *peer)
        return
    for job, arguments in jobs.items():
        seconds = best(command(*arguments))
        yield Row(job, "command", seconds, *peer, target=10, peak_mib=peak_mib(*arguments))


@cases(NETWORKS)
def translate(label: str) -> Iterator[Row]:
    return rows(label, *NETWORKS[label])
