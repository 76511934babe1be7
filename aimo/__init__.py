"""Solves maths problems with a reasoning model, Python and a vote."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aimo.answers.integer import extract_answer
    from aimo.blocking import Solver
    from aimo.config.settings import Settings
    from aimo.datasets.problems import read_problems
    from aimo.errors import AimoError
    from aimo.records import Problem
    from aimo.solver import AsyncSolver

__all__ = [
    "AimoError",
    "AsyncSolver",
    "Problem",
    "Settings",
    "Solver",
    "extract_answer",
    "read_problems",
]

# Loaded on first use: the command line, the fork server and the notebook's installer all
# import this package, and none of them should pay for (or need) the solver's dependencies.
_HOMES = {
    "AimoError": "aimo.errors",
    "AsyncSolver": "aimo.solver",
    "Problem": "aimo.records",
    "Settings": "aimo.config.settings",
    "Solver": "aimo.blocking",
    "extract_answer": "aimo.answers.integer",
    "read_problems": "aimo.datasets.problems",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'aimo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
