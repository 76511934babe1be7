"""The Kaggle submission: `predict`, its inputs and packages, and the notebook that carries it.

The notebook's own process only serves the gateway and keeps the clock, with the standard library.
The solver runs in a worker process, which can import newer packages than the notebook's kernel
has loaded, and can be replaced if it dies or hangs.
"""
