"""What the solver says to the model by default.

In any prompt, {answer} stands for what an answer is, such as "an integer from 0 to 99999", and
{instruction} for a whole sentence that says so.
"""

SYSTEM = (
    "You solve competition mathematics problems, and check your work with Python where you can. "
    "{instruction} End with the answer in \\boxed{}."
)

SYSTEM_WITHOUT_PYTHON = (
    "You solve competition mathematics problems. {instruction} End with the answer in \\boxed{}."
)

TOOL = (
    "Runs Python in a Jupyter notebook that keeps its variables from one call to the next. "
    "You get what the cell prints and the value of its last expression."
)

PREFERENCE = "math, numpy (np), sympy (sp), mpmath, itertools, collections and Fraction are loaded."

PRELOADED = "These functions are defined already:"

CELL_LIMITS = "A cell is stopped after {seconds:g} seconds. There is no internet access."


NO_BOX = (
    "Your reply does not end with a box that holds {answer}. Check what the problem asks for, "
    "then give that one answer in \\boxed{{}}."
)

ANSWER_PREFILL = "The answer is \\boxed{"

UNKNOWN_TOOL = "Error: that call reached no tool. The only tool is `python`."

NO_TOOL = "Error: there is no tool for this task."
