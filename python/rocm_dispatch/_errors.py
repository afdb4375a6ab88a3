"""One exception for each way in which a call can fail."""


class Error(RuntimeError):
    """The base of all this package's errors."""


class LibraryNotFoundError(Error):
    """No librocm_dispatch of this package's version could be loaded."""


class InvalidArgumentError(Error, ValueError):
    """The call or a setting is wrong. Nothing was written."""


class UnsupportedError(Error, NotImplementedError):
    """The call is valid, but nothing serves it. Nothing was written."""


class NoDeviceError(Error):
    """There is no such GPU, or no usable HIP runtime. Nothing was written."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or the device. Nothing was written."""


class NotPreparedError(Error):
    """The stream is capturing, and the call has been neither run nor prepared before."""


class LaunchError(Error):
    """A provider, HIP or the operating system failed part-way. Outputs are undefined."""
