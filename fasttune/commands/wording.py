"""Numbers as they read in a sentence."""


def count(number: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
