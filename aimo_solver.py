"""The entry point. Import `predict`, or run this file.

In a Kaggle rerun it serves the gateway. Otherwise it checks the set-up, and then uses Kaggle's
local gateway where there is one, or does a dry run of reference.csv.
"""

import sys
from pathlib import Path

from aimo.config.config_file import loading
from aimo.errors import AimoError
from aimo.kaggle.entry import predictor, run
from aimo.kaggle.patches import watch
from aimo.kaggle.supervisor import Supervisor
from aimo.text import printable

watch("aimo")  # so that what config.py patches reaches the solver's process
with loading(Path(__file__).with_name("config.py")):
    from config import CFG

supervisor = Supervisor(CFG)
predict = predictor(supervisor)

if __name__ == "__main__":
    try:
        run(supervisor, predict, Path(__file__).with_name("reference.csv"))
    except AimoError as error:
        print(f"aimo: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
