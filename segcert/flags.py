"""Findings that travel with a scan or a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    """Something to know about a case: a stable `code` and a plain sentence. A serious one sets status `review`."""

    code: str
    message: str
    serious: bool = False
