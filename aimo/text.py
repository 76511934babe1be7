"""Keeps users' and models' text plain on its way to a tokenizer, a file or a terminal."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice

_SURROGATES = re.compile("[\ud800-\udfff]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def encodable(text: str) -> str:
    """Without lone surrogates, which UTF-8 cannot hold."""
    return _SURROGATES.sub("\ufffd", text)


def printable(text: str) -> str:
    """With every character that would steer a terminal written out as an escape."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def table(rows: Sequence[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """Plain columns under a header row; those not in `left` are aligned right. None is a dash."""
    cells = [
        ["-" if cell is None else " ".join(printable(str(cell)).split()) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index in left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few names, quoted, for a message."""
    shown = [repr(name[:40]) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if shown[most:] else "")


def show(text: str, end: str = "\n") -> None:
    """Print at once. A closed pipe, a full disk or a narrow encoding must not cost an answer."""
    with suppress(OSError, ValueError):
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # a user's tee may have none
        print(text.encode(encoding, "backslashreplace").decode(encoding), end=end, flush=True)


def clipped(value: object, most: int = 40) -> str | None:
    """The value's text, cut to `most` characters so that it fits a table."""
    text = str(value)
    return None if value is None else text if len(text) <= most else f"{text[: most - 3]}..."
