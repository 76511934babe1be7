"""Makes `predict`, and runs it: for a rerun, through the local gateway, or as a dry run."""

import itertools
import logging
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aimo.errors import AimoError, UsageError
from aimo.kaggle.inputs import Inputs, is_rerun, on_kaggle
from aimo.kaggle.supervisor import Supervisor
from aimo.records import Problem
from aimo.text import encodable, show, table

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

Predict = Callable[..., "pl.DataFrame"]
_SUBMISSION = Path("submission.parquet")


def predictor(supervisor: Supervisor) -> Predict:
    """Return `predict` as a plain function with that name, which is all the gateway accepts."""

    def predict(id_: "pl.Series", problem: "pl.Series", *_: object) -> "pl.DataFrame":
        """Return one row of `id` and `answer`. Further columns may hold answers and are ignored."""
        import polars as pl

        key = None
        try:
            key, text = id_[0], problem[0]
            statement = "" if text is None else encodable(str(text))
            answer = supervisor.answer(Problem(str(key), statement))
        except Exception:  # any exception would end the whole submission
            log.exception("predict failed.")
            answer = supervisor.fallback(key)
        return pl.DataFrame({"id": [key], "answer": [answer]})

    return predict


def run(supervisor: Supervisor, predict: Predict, reference: Path = Path("reference.csv")) -> None:
    """Serve a rerun. Otherwise rehearse one, and raise if the set-up is broken."""
    early = supervisor.early
    inputs = Inputs(early.root)
    data = inputs.data(early.competition)
    if data and str(data) not in sys.path:
        sys.path.insert(0, str(data))  # ahead of any other contest's gateway
    with closing(supervisor):
        if is_rerun():
            _serve(supervisor, predict)
            return
        gateway = find_spec("kaggle_evaluation")
        homes = [data] if data else []
        if gateway:
            homes += [Path(folder).parent for folder in gateway.submodule_search_locations or ()]
        names = ("test.csv", "reference.csv") if gateway else ("reference.csv", "test.csv")
        files = [*(home / name for home in homes for name in names), reference]
        file = next(filter(Path.is_file, files), None)
        if not file or (on_kaggle() and not gateway):
            if inputs.root.is_dir():
                raise inputs.no_data(early.competition)
            raise UsageError(f"There is neither {inputs.root} nor {reference}: nothing to solve.")
        problems = [] if gateway else _read(file)
        supervisor.self_check()
        _keep_earlier_submission()
        if gateway:
            _server(predict).run_local_gateway((str(file),))
        else:
            _dry_run(predict, problems)
        show(f"Wrote {_SUBMISSION}.")
        if not supervisor.verdicts:
            raise AimoError("The solver failed on every problem; the reasons are above.")
        supervisor.validate()


def _serve(supervisor: Supervisor, predict: Predict) -> None:
    with suppress(OSError):  # the first problem will try again
        supervisor.begin()
    try:
        server = _server(predict)
    except ImportError:  # it needs a package that is only now being installed
        supervisor.await_start()
        server = _server(predict)
    server.serve()


def _server(predict: Predict) -> Any:
    """Make the contest's inference server. Each contest names its module and class differently."""
    invalidate_caches()
    package = import_module("kaggle_evaluation")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    names = [name for name in names if name.endswith("inference_server")]
    for name in sorted(names, key=lambda name: (len(name), name), reverse=True):  # newest first
        module = import_module(f"{package.__name__}.{name}")
        for value in vars(module).values():
            if hasattr(value, "run_local_gateway") and value.__module__ == module.__name__:
                return value(predict)
    raise UsageError(
        f"{package.__path__[0]} has no *_inference_server.py with a server class. Attach a "
        "competition that serves its problems through a gateway, and name it in `competition`."
    )


def _read(file: Path) -> list[Problem]:
    """Read a dry run's problems. A notebook without the file reader does as the gateway would."""
    try:
        from aimo.datasets.problems import read_problems
    except ModuleNotFoundError:
        import polars as pl

        rows = pl.read_csv(file, schema_overrides={"id": pl.String}).iter_rows(named=True)
        return [Problem(row["id"], row["problem"], row.get("answer")) for row in rows]
    return read_problems(file)


def _dry_run(predict: Predict, problems: Sequence[Problem]) -> None:
    import polars as pl

    frame = pl.concat(predict(pl.Series([p.id]), pl.Series([p.text])) for p in problems)
    frame.write_parquet(_SUBMISSION)
    rows = [(p.id, answer, p.truth) for p, answer in zip(problems, frame["answer"], strict=True)]
    show(f"\n{table([('id', 'answer', 'truth'), *rows])}\n")
    if marks := [answer == truth for _, answer, truth in rows if truth is not None]:
        show(f"Score: {sum(marks)}/{len(marks)}.")


def _keep_earlier_submission() -> None:
    if _SUBMISSION.exists():
        names = (Path(f"submission.{number}.parquet") for number in itertools.count(1))
        kept = _SUBMISSION.rename(next(name for name in names if not name.exists()))
        show(f"The earlier {_SUBMISSION} is now {kept}.")
