"""Solves CFG's `validation_file` on Kaggle, and prints the score."""

from aimo.datasets.problems import read_problems
from aimo.errors import UsageError
from aimo.kaggle.inputs import Inputs
from aimo.paths import trace_folder
from aimo.records import Problem
from aimo.runtime.closing_table import closing_table
from aimo.runtime.progress import ProblemLog
from aimo.solver import AsyncSolver
from aimo.text import show


def read_validation(file: str, inputs: Inputs) -> list[Problem]:
    if path := inputs.locate(file):
        return read_problems(path)
    raise UsageError(
        f"validation_file names {file}, which is neither in the working folder nor in an input "
        f"under {inputs.root}. Upload it as a dataset, and attach that."
    )


async def validate(solver: AsyncSolver, problems: list[Problem]) -> None:
    folder = trace_folder("validation")
    show(closing_table(await solver.solve_problems(problems, folder, listener=ProblemLog())))
    if folder:
        show(f"The validation's trace is in {folder}.")
