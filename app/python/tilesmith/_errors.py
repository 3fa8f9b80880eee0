"""What the package raises."""


class Error(RuntimeError):
    """Tilesmith failed. The message names the cause."""


class InvalidArgument(Error, ValueError):
    """A name, type, shape, index or option is wrong."""


class Unsupported(Error, NotImplementedError):
    """The model uses something that Tilesmith does not support. The message lists all of it."""


class NoSuchFile(Error, FileNotFoundError):
    """The model, or a file of its external data, is missing."""


class Interrupted(Error):
    """A signal ended the program, which says nothing about the model."""


class FixedSizesWarning(UserWarning):
    """No range of sizes serves a call, so the model is compiled for that call's shapes alone."""
