"""What verify, diff and statistics give. The fields are those of the command's JSON."""

from typing import NamedTuple


class Finding(NamedTuple):
    """One fault in a file."""

    severity: str
    """"error" if the format's rules are broken, "warning" if a known reader will be troubled."""
    code: str
    path: str
    offset: int | None
    message: str
    name: str | None = None
    """That of its tensor or node."""


class Verification(NamedTuple):
    """What `verify` found. It is true if the file is `ok`."""

    ok: bool
    """No finding is an error."""
    findings: list[Finding]

    def __bool__(self) -> bool:
        return self.ok


class Difference(NamedTuple):
    """One way in which two files differ. The fields from `count` on are for values only."""

    kind: str
    """"added", "removed", "renamed", "shape", "dtype", "values", "metadata" or "graph"."""
    name: str
    part: str
    """In a graph, what differs: "op", "inputs", "attribute NAME" and so on."""
    before: str | None
    after: str | None
    count: int | None = None  # type: ignore[assignment]
    total: int | None = None
    max_abs: float | None = None
    max_rel: float | None = None
    index: tuple[int, ...] | None = None  # type: ignore[assignment]
    """The first element whose error is `max_abs`."""
    rmse: float | None = None
    """The root mean square of the differences, over all elements."""


class Diff(NamedTuple):
    """What `diff` found. It is true if there are differences."""

    equal: bool
    differences: list[Difference]

    def __bool__(self) -> bool:
        return not self.equal


class Pair(NamedTuple):
    """A weight of a model, and the checkpoint's tensors that it comes from or is nearest to."""

    name: str
    sources: tuple[str, ...]
    """The "from" of the command's JSON."""
    how: str
    count: int  # type: ignore[assignment]
    """How many elements differ, if it is unmatched."""
    max_abs: float
    why: str | None
    """Why it is unmatched, if that is not a difference from `sources`."""


class Match(NamedTuple):
    """What `match` found. It is true if every weight comes from the checkpoint."""

    ok: bool
    pairs: list[Pair]
    unmatched: list[str]
    unused: list[str]
    nearest: list[Pair]
    """One for each of `unmatched`."""

    def __bool__(self) -> bool:
        return self.ok


class Statistics(NamedTuple):
    """The first four are of the finite elements, and NaN if there is none."""

    minimum: float
    maximum: float
    mean: float
    deviation: float
    zeros: int
    nans: int
    infinities: int
