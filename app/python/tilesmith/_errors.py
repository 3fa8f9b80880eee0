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
    """The model is compiled for one call's shapes or values alone, since no range serves it."""
