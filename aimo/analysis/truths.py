"""Scores a run against a file of ground truths that it did not have."""

import logging
from dataclasses import replace

from aimo.analysis.grading import with_truths
from aimo.analysis.runs import same_statement
from aimo.datasets.problems import parse_columns, read_truths
from aimo.errors import UsageError
from aimo.text import listed, printable
from aimo.trace_reader import Trace

log = logging.getLogger(__name__)


def scored_by(trace: Trace, source: str, columns: str | None) -> Trace:
    """The run with the file's truths, matched by id. Statements in the file must be the run's."""
    read = read_truths(source, parse_columns(columns) if columns else None)
    given = {problem.id: problem for problem in read}
    own = {result.problem.id: result.problem for result in trace.results}
    shared = [given[id] for id in own if id in given]
    if differ := [p.id for p in shared if p.text and not same_statement(p.text, own[p.id].text)]:
        raise UsageError(
            f"{source} has another statement than the run for {len(differ)} of {len(shared)} "
            f"ids: {listed(differ)}. Its truths may be those of other problems."
        )
    truths = {problem.id: problem.truth for problem in shared if problem.truth is not None}
    if not truths:
        raise UsageError(
            f"{source} has no truth for any finished problem. Its ids are {listed(given)}, and "
            f"the run's are {listed(own) or 'none yet'}. --columns id=NAME names another column."
        )
    line = f"{len(truths)} of the run's {len(own)} ids have a truth in {source}."
    if missing := [id for id in own if id not in truths]:
        line += f" These have none there: {listed(missing)}."
    if replaced := [id for id, truth in truths.items() if own[id].truth not in (None, truth)]:
        line += f" It replaces the run's own truth of {listed(replaced)}."
    closed = [id for id, truth in truths.items() if isinstance(truth, str)]
    if closed and trace.header.settings.get("answers") != "math":
        line += f" The run took only integers, and these truths are not: {listed(closed)}."
    log.info("%s", printable(line))
    return replace(trace, results=with_truths(trace.results, truths))
