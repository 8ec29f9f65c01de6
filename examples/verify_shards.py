"""Verifies the shards of a checkpoint on a Dask cluster, a local one unless an address is given:

python verify_shards.py model.safetensors.index.json [SCHEDULER]
"""

import sys

import tenslate.dask
from distributed import Client


def main(index: str, scheduler: str | None = None) -> int:
    client = Client(scheduler) if scheduler else Client(n_workers=2, dashboard_address=None)
    with client:
        results = tenslate.dask.verify(index).compute()
    for path, result in results.items():
        print(ascii(path), "ok" if result.ok else "BROKEN")
        for finding in result.findings:
            print(f"  {finding.severity}: {finding.message}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
