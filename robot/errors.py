"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


class CritterError(Exception):
    """Names a cause and its fix in a line or two. The command line prints it without a traceback."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its likely spelling, or else the choices."""
    names = list(known)
    close = [n for n in names if n.endswith(f".{name}")] or difflib.get_close_matches(name, names, n=1, cutoff=0.7)
    if close:
        return f"Did you mean '{close[0]}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:16])}{', ...' if len(names) > 16 else ''}."


def check_version(what: str, found: object, known: int) -> None:
    """Refuse a stored format that this Critter does not know."""
    if str(found) != str(known):
        raise CritterError(f"{what} has format version {found}, but this Critter reads {known}. Upgrade Critter.")
