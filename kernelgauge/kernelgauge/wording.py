"""Small pieces of text that every package writes alike."""

from __future__ import annotations

import re


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_sha(sha: str) -> str:
    return sha[:8] if re.fullmatch(r"[0-9a-f]{20,}", sha) else sha
