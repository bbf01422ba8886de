"""The errors that importdiag raises on purpose. Their message is one line, fit for a user."""


class ImportdiagError(Exception):
    """The base of the others."""


class UsageError(ImportdiagError):
    """A wrong option, interpreter, command or configuration."""


class InputError(ImportdiagError):
    """A file that cannot be read as what it should be."""


class NewerFormat(InputError):
    """A file that is sound, but that a later release wrote."""
