"""An object that shows whether its pickle was run."""

from pathlib import Path


class Trap:
    """Unpickling it makes a file at `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)
