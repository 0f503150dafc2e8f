"""The one exception that means "the input is at fault, not the program"."""


class InputError(ValueError):
    """A file or option cannot be used. The message gives, in a line or two, the file, the cause and what to do."""
