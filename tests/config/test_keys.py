"""Keys in config.py and in settings reach neither the notebook nor a message."""

import os
import subprocess
import sys
import traceback
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.keys import keys_in_text, redact
from aimo.config.loader import parse_assignments, resolve
from aimo.config.source_keys import keys_in_source
from aimo.errors import UsageError
from aimo.kaggle.build.notebook import write
from tests.support import ROOT

KEY = "q7Zr41xWm9Tt"
EMPTY = "\nclass CFG: pass"


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def refusal(function, *arguments):
    """Return all that Python would print for the error."""
    with pytest.raises(UsageError) as caught:
        function(*arguments)
    return "".join(traceback.format_exception(caught.value))


def build(folder, source):
    (folder / "config.py").write_text(source.replace("@@", KEY))
    return write(folder, folder / "config.py", None, ())


@pytest.mark.parametrize(
    "source",
    [
        "class CFG:\n    api_key = 'secret'",
        "CFG = {'api_key': '@@'}",
        "CFG = dict(api_key='@@')",
        "class CFG:\n    api_key: str = 'abc' + 'def'",
        "K = 'swordfish'\nclass CFG:\n    api_key = K.strip()",
        "def _get(): return '@@'\nclass CFG:\n    api_key = _get()",
        "class CFG:\n    engine_args = ['--api-key', '@@']",
        "class CFG:\n    engine_args = '--hf-token=@@'",
        "class CFG:\n    base_url = 'http://me:a/@@@localhost/v1'",
        "import os\nclass CFG:\n    api_key = os.environ.get('MY_KEY', '@@')",
        *(
            line + EMPTY
            for line in (
                "# api_key = '@@'",
                "# api_key = 'swordfish'",
                "# password: swordfish",
                "# my old key is @@",
                "# export AIMO_API_KEY=@@",
                "# hf_@@@@",
                "# sk-@@",
                '# {"username": "ada", "key": "0123456789abcdef0123456789abcdef"}',
                "# os.environ['HF_TOKEN'] = 'swordfish'",
                "'''Run with HF_TOKEN=@@ set.'''",
                "import os\nos.environ['AIMO_API_KEY'] = '@@'",
                "import os\nos.environ.setdefault('HF_TOKEN', 'swordfish')",
                "import os\nos.environ.update(KAGGLE_KEY='@@')",
                "_KEY = '@@'",
                "TOKEN = 'swordfish'",
                "def connect(api_key='swordfish'): pass",
                "T = 'KGAT_@@'",
                "HEADERS = {'Authorization': 'Bearer @@'}",
                "URL = 'https://example.org/v1?api_key=@@'",
                "URL = 'https://@@@example.org/v1'",
            )
        ),
    ],
)
def test_a_key_reaches_neither_the_notebook_nor_the_refusal(tmp_path, source):
    message = refusal(build, tmp_path, source)
    assert "would publish" in message
    assert KEY not in message and "swordfish" not in message
    assert not (tmp_path / "notebook.ipynb").exists()


@pytest.mark.parametrize(
    "source",
    [
        "import os\nclass CFG:\n    api_key = os.environ['MY_API_KEY']",
        "import os\nENV_KEY = 'MY_API_KEY'\nCFG = {'api_key': os.getenv(ENV_KEY, '').strip()}",
        "import os\nos.environ['HF_TOKEN'] = os.environ.get('MY_API_KEY') or ''" + EMPTY,
        "import os\nH = {'Authorization': f\"Bearer {os.environ['MY_API_KEY']}\"}" + EMPTY,
        "class CFG:\n    attempt_tokens = 32_000  # tokens: 65536\n    api_key = None",
        "class CFG:\n    system_prompt = 'The key is 2x+3y=12. Key: inclusion-exclusion.'",
        "class CFG:\n    system_prompt = 'Your secret: patience. Be risk-averse, task-oriented.'",
        "SORT_KEY, STOP_TOKEN = 'tail_entropy', '<|end|>'" + EMPTY,
        "# api_key = os.environ['MY_API_KEY']\n# api_key: set AIMO_API_KEY instead" + EMPTY,
        "# api_key = 'sk-...'\n# max(attempts, key=lambda a: a.tokens)" + EMPTY,
        "# Pass --api-key to the server.\n# api_key: optional\n# api_key = KEY" + EMPTY,
        "# From https://example.org/@ada/post and http://127.0.0.1:8000/v1" + EMPTY,
    ],
)
def test_ordinary_text_and_a_key_from_the_environment_pass(tmp_path, source):
    os.environ["MY_API_KEY"] = KEY
    assert KEY not in build(tmp_path, source).read_text()


def test_the_solvers_own_prompts_and_settings_hold_no_key():
    for name in (
        "config.py",
        "aimo/config/prompts.py",
        "aimo/config/preset_prompts.py",
        "aimo/config/presets.py",
    ):
        assert keys_in_source((ROOT / name).read_text()) == {}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("api_key = '@@", "SyntaxError"),
        ("  api_key = '@@'", "IndentationError"),
        ("api_key = @@", "NameError"),
        ("api_key = '@@'; int(api_key)", "ValueError"),
        ("import os; os.environ['MY_API_KEY']  # '@@'", "KeyError: 'MY_API_KEY'"),
    ],
)
def test_a_load_error_names_its_line_without_quoting_it(tmp_path, line, cause):
    message = refusal(build, tmp_path, f"x = 1\n{line}")
    assert f"line 2: {cause}" in message
    assert KEY not in message


def test_the_entry_point_does_not_quote_a_broken_line(tmp_path):
    (tmp_path / "config.py").write_text(f"class CFG:\n    api_key = '{KEY}\n")
    (tmp_path / "aimo_solver.py").write_text((ROOT / "aimo_solver.py").read_text())
    script = [sys.executable, tmp_path / "aimo_solver.py"]
    errors = subprocess.run(script, capture_output=True, text=True).stderr
    assert "line 2: SyntaxError" in errors
    assert KEY not in errors


@given(st.text("/#?@:,[] 12", max_size=4), st.text("/#?@:,[] 12", max_size=4))
def test_a_password_in_a_base_url_is_refused_whatever_it_holds(before, after):
    url = f"http://me:{before}{KEY}{after}@localhost:8000/v1"
    message = refusal(resolve, {"base_url": url})
    assert "set api_key" in message
    assert KEY not in message


@pytest.mark.parametrize(
    "assignment",
    [
        "api_key:@@",
        "base_url http://me:@@=@localhost",
        "base_url=http://me:@@/v1",
        "engine_args=--hf-tok hf_@@@@",
        'extra_body={"provider": {"api_key": "@@"}}',
        'engine_args=["--api-key @@"]',
        "engine_args=--otlp-traces-endpoint http://me:a/@@@localhost",
    ],
)
def test_a_key_in_a_bad_option_is_not_repeated(assignment):
    text = assignment.replace("@@", KEY)
    assert KEY not in refusal(lambda: resolve(None, parse_assignments([text])))


@given(st.text())
def test_any_text_can_be_searched_and_a_token_in_it_is_hidden(text):
    assert all(key in text for key in keys_in_text(text, comment=True))
    assert all(line >= 1 for line in keys_in_source(text).values())
    assert KEY not in redact(f"{text} hf_{KEY}{KEY}")


@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ({"password": "Tr0ub(4dor"}, True),
        ({"api_key": ["abcdef123456"]}, True),
        ({"auth": ["user", "pass1234"]}, True),
        ({"headers": {"Authorization": "Bearer abcdefgh"}}, True),
        ({"note": "first\nsk-" + "a1B2" * 5}, True),
        ({"api_key": None, "secret": False}, False),
        ({"stop": ["password", "user"], "bad_words": ["secret", "answer"]}, False),
    ],
)
def test_a_key_is_found_at_any_depth_of_extra_body(body, refused):
    with pytest.raises(UsageError, match="no key") if refused else nullcontext():
        assert resolve({"extra_body": body}).extra_body == body
