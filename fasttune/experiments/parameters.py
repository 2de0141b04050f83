"""Checks of the parameters that many notebooks take."""

from typing import Any

from fasttune.experiments import PROFILES


def check_profile(profile: Any) -> None:
    if profile not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {profile!r}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise ValueError(f"{name} takes whole numbers of at least {least}, not {value!r}.")
    return value
