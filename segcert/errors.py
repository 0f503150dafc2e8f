"""The exception that means "the input is at fault, not the program", and how any error is put into words.

A message names an argument in backticks, as in "give `class_axis`" or "give `label_file=False`". The command line
shows its own spelling in their place.
"""


class InputError(ValueError):
    """A file or option cannot be used. The message gives, in a line or two, the file, the cause and what to do."""


class UnusableInput(InputError):
    """A case holds no image that can be opened."""


def describe_error(error: BaseException) -> str:
    """What went wrong, in one line."""
    if isinstance(error, InputError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "Out of memory. Close other programs or use fewer `workers`, and run it again."
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    else:
        text = f"Unexpected {type(error).__name__}: {error}."
    return " ".join(text.splitlines())
