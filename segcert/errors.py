"""The exception that means "the input is at fault, not the program", and how any error is put into words.

A message names an argument in backticks, as in "give `class_axis`" or "give `label_file=False`". The command line
shows its own spelling in their place.
"""


class InputError(ValueError):
    """A file or option cannot be used. The message gives, in a line or two, the file, the cause and what to do."""
