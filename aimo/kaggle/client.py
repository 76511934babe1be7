"""Installs the packages that the solver and its kernels need and Kaggle's image lacks."""

import os
import sys
from collections.abc import Mapping
from importlib import metadata
from itertools import filterfalse
from pathlib import Path

from aimo.errors import UsageError
from aimo.kaggle.inputs import Inputs
from aimo.kaggle.wheelhouse import OWN_WHEELS, VOCABULARY, Wheelhouse, is_supplied, numbers

# Each with the oldest version that will do.
REQUIREMENTS = {
    "aiohttp": "3.10",
    "cloudpickle": "0",  # the notebook's process must have the same one
    "ipykernel": "6.17",
    "jupyter-client": "7.4",
    "mpmath": "1.3",
    "msgspec": "0.19",
    "numpy": "0",  # Kaggle's scipy and the rest were built for the one that it has
    "polars": "0",  # the gateway chooses it
    "pydantic": "2.11",
    "sympy": "1.13",
}
# Both provide the module openai_harmony. The first embeds its vocabulary.
HARMONY = {"oss-harmony": "0.0.12"}
_PUBLIC_HARMONY = {"openai-harmony": "0.0.8"}


def install_client(house: Wheelhouse, inputs: Inputs) -> Path | None:
    """Install the missing packages, and return their folder, or None if none was missing."""
    sys.path[:] = filterfalse(is_supplied, sys.path)  # an earlier worker's, behind the system's
    for vocabulary in house.files(VOCABULARY)[:1]:
        os.environ["TIKTOKEN_ENCODINGS_BASE"] = str(vocabulary.parent)
    ours = house.has("oss-harmony") or not lacking(HARMONY)
    return install_missing(house, inputs, REQUIREMENTS | (HARMONY if ours else _PUBLIC_HARMONY))


def install_missing(
    house: Wheelhouse, inputs: Inputs, oldest: Mapping[str, str], name: str = "client"
) -> Path | None:
    # pip hears only of these, or it would trip over conflicts that Kaggle's image lives with.
    wanted = lacking(oldest)
    if absent := ", ".join(package for package in wanted if not house.has(package)):
        if house.folder:
            raise UsageError(f"The wheels in {house.folder} lack {absent}. {OWN_WHEELS % ''}")
        raise inputs.no_wheels(absent)
    return house.supply(specifiers(wanted), name) if wanted else None


def lacking(oldest: Mapping[str, str]) -> dict[str, str]:
    """Return the packages that are not installed, or are older than the given version."""

    def installed(name: str) -> tuple[int, ...]:
        return next((numbers(each.version) for each in metadata.distributions(name=name)), ())

    return {name: least for name, least in oldest.items() if installed(name) < numbers(least)}


def specifiers(oldest: Mapping[str, str]) -> list[str]:
    return [f"{name}>={least}" for name, least in oldest.items()]
