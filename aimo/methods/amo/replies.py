"""The forms that helpers fill in. A reader keeps what is valid, or gives None if nothing is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from aimo.methods.amo.fields import Fields, choice, flag, marks, share, text, whole_text

_FLAGS = ("large_numbers", "timeout_risk", "adversarial", "find_all")
_FEWEST_FLAGS = 3  # a survey with fewer would call a problem easy for what it did not say
_EXTREMUM = choice(
    max="max|greatest|largest", min="min|least|smallest", none=r"no|null|false|n/a|neither"
)
_DOMAIN = choice(
    algebra="algebra", combinatorics="combinator", geometry="geometr", number_theory="number"
)
_RATINGS = ("ratings", "rating", "scores", "marks")
_CRITERIA = ("fit", "rigour", "rigor", "progress", "checkability", "prospects")
MARKS = {"reject": "reject|wrong|false", "verify": "verify|check|doubt", "trust": "trust|accept"}
_MARK = choice(**MARKS)
_ITEM_ENDS = re.compile(r"\}\s*,\s*\{\s*$")


@dataclass(frozen=True)
class Survey:
    """One scout's description of a problem."""

    domain: str
    flags: Mapping[str, bool]  # those that it answered
    direction: str | None  # "max" or "min", where the extreme value itself is the answer

    @classmethod
    def read(cls, reply: str) -> Self | None:
        fields = Fields(reply, "domain", "extremum_is_answer", "extremum", *_FLAGS)
        flags = {name: said for name in _FLAGS if (said := fields.get(name, flag)) is not None}
        if extremum := fields.get("extremum", _EXTREMUM):
            flags["extremum"] = extremum != "none"
        itself = flags.get("extremum") and fields.get("extremum_is_answer", flag)
        domain = (fields.get("domain", _DOMAIN) or "").replace("_", " ")
        survey = cls(domain, flags, extremum if itself else None)
        return survey if len(flags) >= _FEWEST_FLAGS else None


@dataclass(frozen=True)
class Rating:
    approach: str
    ratings: Sequence[float]  # up to five, each out of 5

    @classmethod
    def read(cls, reply: str) -> Self | None:
        fields = Fields(reply, "approach", *_RATINGS)
        ratings = next(filter(None, (fields.get(name, marks) for name in _RATINGS)), None)
        if not ratings:
            named = Fields(reply, "approach", *_CRITERIA)
            ratings = [found[0] for name in _CRITERIA if (found := named.get(name, marks))]
        approach = fields.get("approach", text) or ""
        return cls(approach, ratings) if approach or ratings else None


@dataclass(frozen=True)
class Assessment:
    """A guide's urgency with its correction, or a verifier's confidence with its finding."""

    level: float  # from 0 to 1
    remark: str


def _assessment(level: str, remark: str, reply: str) -> Assessment | None:
    fields = Fields(reply, level, remark)
    value = fields.get(level, share)
    return None if value is None else Assessment(value, fields.get(remark, text) or "")


read_audit = partial(_assessment, "urgency", "correction")
read_finding = partial(_assessment, "confidence", "finding")


@dataclass(frozen=True)
class Review:
    claims: Mapping[str, str]  # each with one of `MARKS`
    restart: str

    @classmethod
    def read(cls, reply: str) -> Self | None:
        fields = Fields(reply, "restart", "claims", "claim", "mark")
        claims: dict[str, str] = {}
        item: dict[str, str] = {}
        for name, value in fields.items:
            if name in ("claim", "mark"):
                item[name] = value
            if len(item) == 2 or _ITEM_ENDS.search(value):
                claim, mark = whole_text(item.pop("claim", "")), _MARK(item.pop("mark", ""))
                if claim and mark:
                    claims[claim] = mark
        restart = fields.get("restart", text) or ""
        return cls(claims, restart) if claims or restart else None
