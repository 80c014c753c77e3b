"""Errors that the user can mend."""

from collections.abc import Sequence


class UserError(Exception):
    """Bad input or a bad environment. The message names the cause and the remedy, and needs no traceback."""


def bullet_list(items: Sequence[str], limit: int | None = None) -> str:
    """One indented line for each item, or for the first ``limit`` and a count of the rest."""
    lines = list(items[:limit])
    if len(lines) < len(items):
        lines.append(f"... and {len(items) - len(lines)} more")
    return "".join(f"\n  {line}" for line in lines)
