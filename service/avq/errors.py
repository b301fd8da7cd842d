"""Errors that a user can mend. Their messages name the cause and say the fix."""


class AvqError(Exception):
    """Bad input of any kind. Commands print it as one line; the server returns it as a status."""


class AudioError(AvqError):
    """Audio that cannot be read, or that holds no usable samples."""


class ModelError(AvqError):
    """A model file that is missing, damaged, too large or of a newer format."""


class OptionError(AvqError, ValueError):
    """A setting or a name that is out of range or unknown."""


class LimitError(AvqError):
    """A request past one of the stated limits."""


class GrammarError(OptionError):
    """A grammar has a mistake, or cannot be heard."""
