"""Keeping a kernel's scratch arrays, which take longer to make than one query takes to answer."""

from typing import Any


class Spares[T](list[T]):
    """Scratch that no thread is using. Append it again once the kernel has left it clean."""

    def take(self) -> T | None:
        try:
            return self.pop()
        except IndexError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return Spares, ()  # A copy would part the arrays that share memory.
