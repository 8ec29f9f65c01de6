"""The package's exceptions and its warning."""


class Error(Exception):
    """A file is broken or unsupported, or a job would change or lose something unasked."""

    __module__ = "tenslate"

    code: str = "error"
    """The kind of fault, such as "size_mismatch"."""
    file: str | None = None
    path: str | None = None
    """The place in the file, such as "graph.initializer[0]"."""
    offset: int | None = None
    """The byte offset in the file."""


class ArgumentError(Error, ValueError, TypeError):
    """A call was given something that it cannot use."""

    __module__ = "tenslate"

    code = "argument"


class Note(UserWarning):
    """Something you should know about a job, such as what a conversion drops."""

    __module__ = "tenslate"
