"""Runs the model's code in confined Jupyter kernels. docs/sandbox.md describes it.

In the solver: pool, kernel, process, libraries and view. In the warm parent and the kernels that
it forks: parent, app, shell, preload, confine and linux. Both sides share wire and output.
"""
