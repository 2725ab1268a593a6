"""Errors that reject a whole file or archive member."""

from flarecast_ops.errors import UsageError


class EmptyFileError(UsageError):
    """The file has no content, or no data rows."""


class UnknownFormatError(UsageError):
    """The content matches no supported format."""


class UnsupportedFormatError(UnknownFormatError):
    """The format is recognized, but has no parser."""


class MalformedFileError(UsageError):
    """The format is recognized, but the content does not conform to it."""


class TruncatedFileError(MalformedFileError):
    """The file ends before its format allows."""


class LimitExceededError(UsageError):
    """The file exceeds one of the limits in `limits`."""


class MissingColumnError(UsageError):
    """The table lacks a required column."""


class AmbiguousColumnError(UsageError):
    """Two headers match a required column equally well."""


class AmbiguousDateError(UsageError):
    """The file does not determine the order of day, month and year in its dates."""


class AmbiguousScaleError(UsageError):
    """The file does not determine the scale of its values."""
