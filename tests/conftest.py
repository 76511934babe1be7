import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATA = os.environ.get("AIMO_TEST_DATA")
for name in [name for name in os.environ if name.startswith("AIMO_")]:
    if name != "AIMO_TEST_DATA":
        del os.environ[name]  # the developer's own settings must not reach the tests


def pytest_terminal_summary(terminalreporter):
    """Says why tests were skipped, which a quiet run would not."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason}", yellow=True)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of recorded attempts and conversations, which is not part of the project."""
    if not DATA:
        pytest.skip("AIMO_TEST_DATA is not set")
    return Path(DATA)
