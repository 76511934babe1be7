"""Finds labelled values in a reply that may be broken JSON, Markdown, or cut off anywhere.

A value is the text from its label to the next one, so a fault in one value costs no other.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from aimo.text import encodable

_T = TypeVar("_T")

_DECORATION = " \t\r\n*`"
_FIGURE = r"(\d{1,3}(?:\.\d{1,20})?|\.\d{1,20})"
_NUMBER = re.compile(rf"""["']?{_FIGURE}(?!\w|[.,]\d)(?: ?(%)| ?(?:/|out of) ?{_FIGURE})?""")
_BROKEN_OFF = re.compile(r"""["']?[\d.]+(?: ?(?:/|o(?:u(?:t(?: of?)?)?)?) ?[\d.]*)?""")
# A mark stands alone as an item or a value, unlike the numbers in a name or a remark.
_MARK = re.compile(
    rf"""(?:^|[:=,\[])[\s"'*]{{0,12}}{_FIGURE}(?: ?(?:/|out of) ?5)?"""
    r"""(?=["'*]{0,2}(?:\.?\s{0,12}(?:[,;\]}(\n]|$)| [-\u2013\u2014] ))"""
)
_STRING = re.compile(
    r"""(["'])((?:\\.|[^\\])*?)\1(?=\s*(?:,\s*)?(?:[}\]]|$)|\s*,\s*["']\w+["']\s*:)""", re.DOTALL
)
_ESCAPE = re.compile(r"""\\(["'\\]|n(?![a-z]))""")  # any other backslash is LaTeX


class Fields:
    def __init__(self, reply: str, *names: str) -> None:
        reply, name = encodable(reply), "|".join(names).replace("_", "[_ -]")
        quoted = _split(reply, rf"""["']({name})["']\s{{0,4}}:""")
        bare = _split(reply, rf"\b({name})[*`]{{0,2}} ?[:=]")
        self.items = quoted or bare  # each label with its value, in order
        self._ranked = [*quoted[::-1], *bare[::-1]]

    def get(self, name: str, convert: Callable[[str], _T | None]) -> _T | None:
        """The last value of this name that is valid. Labels in quotes come before bare ones."""
        values = (convert(value) for label, value in self._ranked if label == name)
        return next((value for value in values if value is not None), None)


def _split(reply: str, label: str) -> list[tuple[str, str]]:
    _, *parts = re.split(label, reply, flags=re.IGNORECASE)
    return [
        (re.sub("[ -]", "_", name.lower()), value.lstrip(_DECORATION))
        for name, value in zip(parts[::2], parts[1::2], strict=True)
    ]


def share(value: str) -> float | None:
    """A number from 0 to 1, a percentage or a fraction, unless the reply breaks off inside it."""
    if not (found := _NUMBER.match(value)) or _BROKEN_OFF.fullmatch(value):
        return None
    whole = 100 if found[2] else float(found[3] or 1)
    return float(found[1]) / whole if whole and float(found[1]) <= whole else None


def marks(value: str) -> list[float] | None:
    """Up to five marks out of 5, in a list or by name."""
    found = [float(figure) for figure in _MARK.findall(value)[:5]]
    return found if found and max(found) <= 5 else None


def choice(**meanings: str) -> Callable[[str], str | None]:
    """Reads one of several choices, each given with a pattern for the words that mean it."""
    options = "|".join(f"(?P<{name}>{words})" for name, words in meanings.items())
    pattern = re.compile(rf"""["']?(?:{options})""", re.IGNORECASE)
    return lambda value: found.lastgroup if (found := pattern.match(value)) else None


def flag(value: str) -> bool | None:
    said = _YES_OR_NO(value)
    return None if said is None else said == "yes"


_YES_OR_NO = choice(yes=r"(?:true|yes|high|1)\b", no=r"(?:false|no|none|null|low|0)\b")


def whole_text(value: str) -> str | None:
    """A remark, unless it breaks off inside its quotes."""
    return None if value.startswith(('"', "'")) and not _STRING.match(value) else text(value)


def text(value: str) -> str | None:
    """A remark, on one line. One that breaks off keeps its whole sentences, if it has any."""
    if found := _STRING.match(value):
        value = found[2]
    elif value.startswith(('"', "'")):
        value = value[1 : value.rfind(". ") + 1 or None]
    else:
        value = value.partition("```")[0].rstrip(_DECORATION + ",-")
        value = value.removesuffix("}") if value.count("}") > value.count("{") else value
        value = "" if value.strip() == "null" else value
    value = _ESCAPE.sub(lambda found: " " if found[1] == "n" else found[1], value)
    return " ".join(value.split()) or None
