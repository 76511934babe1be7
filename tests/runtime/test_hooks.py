"""`box_grace_tokens`, whose outcome must not depend on how the stream is cut into chunks."""

import pytest

from aimo import Solver
from tests.scripted import Reply, Scripted, final, think
from tests.support import ONE


@pytest.fixture(scope="module")
def shared():
    with Scripted(None) as server, Solver({"base_url": server.url, "workers": 1, **ONE}) as solver:
        yield server, solver


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize(
    ("grace", "later", "answer"),
    [
        (0, "6", 5),
        (20, "6", 5),
        (200, "6", 6),
        (200, "\\frac12", 7),
        (200, "\uff15\uff12\u202f920", 52920),
    ],
)
def test_a_box_can_be_corrected_within_the_grace(shared, chunk, grace, later, answer):
    server, solver = shared
    text = f"\\boxed{{5}} {'and so ' * 30}\\boxed{{{later}}}. {'and so ' * 150}"
    server.script = lambda _: Reply(think(text) + final(7), chunk=chunk, pace=0.001)
    solver.core.settings = solver.settings.model_copy(update={"box_grace_tokens": grace})
    assert solver.solve("What is it?").answer == answer
