"""What the log of a failed launch tells the user."""

import random

import pytest

from aimo.serving.fallbacks import Cause
from aimo.serving.launch_log import LaunchLog
from tests.fake_launch import WRAPT

CORE = "\x1b[1;36m(EngineCore_DP0 pid=7)\x1b[0;0m ERROR 01-02 03:04:05 [core.py:842] "
POINTER = "RuntimeError: Engine core initialization failed. See root cause above."


def traceback(error, prefix=""):
    frames = [f'  File "m{n}.py", line 1, in f\n    raise_error({n})' for n in range(20)]
    text = "\n".join(["Traceback (most recent call last):", *frames, error])
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB.", Cause.MEMORY),
        ("ValueError: Free memory on device (78/79 GiB) on startup is less than", Cause.MEMORY),
        ("ImportError: libcudart.so.13: cannot open shared object file", Cause.IMPORT),
        ("ModuleNotFoundError: No module named 'arctic_inference'", Cause.IMPORT),
        ("api_server.py: error: unrecognized arguments: --fast", Cause.ARGUMENTS),
        ("  Value error, Currently, async scheduling is only supported", Cause.ASYNC_SCHEDULING),
        ("KeyError: 'layers.0'", Cause.UNKNOWN),
    ],
)
def test_the_cause_is_shown_once_among_any_noise(error, cause):
    chance = random.Random(error)
    noise = [WRAPT] * 5 + [traceback(POINTER, "(APIServer pid=3) ")]
    noise += [f"WARNING 01-02 03:04:05 [a.py:1] ImportError: extra {n}\n" for n in range(15)]
    parts = [*noise, traceback(error, CORE), traceback(error, "(Worker pid=9) ")]
    for _ in range(20):
        chance.shuffle(parts)
        log = LaunchLog("".join(parts).replace("\x1b[1;36m", "").replace("\x1b[0;0m", ""))
        lines = log.summary().splitlines()
        assert (lines.count(f"  {error}"), log.cause) == (1, cause)
        assert len(set(lines)) == len(lines) < 12
        assert not any(word in log.summary() for word in ("wrapt", "sitecustomize", "root cause"))


def test_wrapt_is_shown_where_it_is_the_cause():
    log = LaunchLog(WRAPT + traceback("ModuleNotFoundError: No module named 'wrapt'") + WRAPT)
    assert log.summary() == "  ModuleNotFoundError: No module named 'wrapt'"


def test_only_the_latest_launch_is_read_and_its_text_stays_plain(tmp_path):
    earlier = "Maximum concurrency for 1,000 tokens per request: 2.50x\nOSError: old\n"
    (path := tmp_path / "vllm.log").write_text(f"{earlier}{CORE}OSError: \x07new\n")
    log = LaunchLog.read(path, len(earlier))
    assert (log.summary(), log.kv_tokens) == ("  OSError: \\x07new", None)
    assert LaunchLog.read(path, 0).kv_tokens == 2500
