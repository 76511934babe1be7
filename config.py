"""Your settings. `aimo config` prints every field, and docs/settings.md explains each one.

A field that you leave out comes from the preset, then the machine's profile, then the defaults.
"""


class CFG:
    preset = "default"  # `aimo presets` lists the methods; "baseline" is the public notebook

    # attempts = 8  # the most that run at once on a problem
    # early_stop = 4  # this many unopposed votes end a problem
    # temperature = 1.0
    # jupyter_timeout = 6  # seconds for a cell of the model's code
    # notebook_limit = 17_700  # seconds for 50 problems, counted from the notebook's first cell

    # To measure on Kaggle's GPU, name a file of problems with answers. A submission ignores it.
    # validation_file = "reference.csv"
    # mode = "batch"
    # repeats = 2
