"""vLLM's command line for each release, and the order in which fallbacks are tried."""

import random
import shlex
from pathlib import Path

import pytest

from aimo.config.loader import resolve
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.command import Flags, arguments, environment, max_sequences
from aimo.serving.fallbacks import Cause, Fallbacks
from aimo.serving.install import Installation

OLD, MIDDLE, NEW = (0, 11), (0, 32), (0, 36)


def line(flags=Flags.TUNED, version=OLD, **cfg):
    settings = resolve({"profile": "h100", **cfg})
    folder = Path(settings.model_path if Path(settings.model_path).is_dir() else "m")
    return shlex.join(arguments(settings, flags, version, Checkpoint.read(folder, settings), 1))


def test_the_command_line_follows_the_version():
    old, new = line(), line(version=NEW)
    assert old.startswith("-m vllm.entrypoints.openai.api_server --model m ")
    assert new.startswith("-m vllm.entrypoints.cli.main serve m ")
    assert "retention" not in old
    assert "--prefix-cache-retention-interval None" in new
    for wanted in (
        "--host 127.0.0.1",
        "--kv-cache-dtype fp8_e4m3",
        "--max-model-len 65536",
        "--enable-prefix-caching",
        "--max-num-seqs 64",
        "--max-cudagraph-capture-size 64",
        "--async-scheduling",
    ):
        assert wanted in old and wanted in new
    assert line(engine_args="--tensor-parallel-size 2").endswith(" --tensor-parallel-size 2")


def test_the_memory_share_follows_the_version_unless_it_is_set():
    for version in (OLD, MIDDLE):
        assert "--gpu-memory-utilization 0.99" in line(version=version)
    assert "--gpu-memory-utilization" not in line(version=NEW)
    for version in (OLD, NEW):
        for flags in Flags:
            assert "utilization 0.8 " in line(flags, version, gpu_memory_utilization=0.8)
        assert "utilization 0.96 " in line(Flags.PUBLIC, version)


@pytest.mark.parametrize("flags", [Flags.NO_ASYNC, Flags.LOW_MEMORY_NO_ASYNC])
def test_the_steps_without_async_scheduling_keep_the_graphs(flags):
    words = line(flags, NEW, engine_args="--async-scheduling")
    assert words.endswith("--no-async-scheduling")
    assert "--max-cudagraph-capture-size 64" in words and "eager" not in words


def test_marlin_is_a_flag_on_new_releases_and_a_variable_on_old_ones():
    settings, python = resolve({"profile": "h100"}), Installation("python")
    for version in (OLD, MIDDLE, NEW):
        variables = environment(settings, Flags.LOW_MEMORY, version, python)
        assert ("VLLM_MXFP4_USE_MARLIN" in variables) == (version == OLD)
        assert ("--moe-backend marlin" in line(Flags.LOW_MEMORY, version)) == (version != OLD)
    assert "marlin" not in line(Flags.TUNED, NEW) + line(Flags.SAFE, NEW, model_path="Qwen/Qwen3")


@pytest.mark.parametrize(
    ("cores", "flags", "threads"),
    [(2, Flags.TUNED, "2"), (4, Flags.TUNED, "4"), (16, Flags.TUNED, None), (2, Flags.SAFE, None)],
)
def test_on_few_cores_the_model_runs_in_the_schedulers_process(monkeypatch, cores, flags, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    variables = environment(resolve({"profile": "cpu"}), flags, MIDDLE, Installation("python"))
    assert variables.get("OMP_NUM_THREADS") == threads  # without it, vLLM would use one core
    assert ("VLLM_ENABLE_V1_MULTIPROCESSING" in variables) == bool(threads)
    assert ("--block-size 32" in line(flags, MIDDLE, profile="cpu")) == flags.tuned


@pytest.mark.parametrize(
    "spelling",
    [
        """--speculative-config '{"method": "ngram", "num_speculative_tokens": 3}'""",
        """--speculative_config='{"num_speculative_tokens":3}'""",
        "--speculative-config.num_speculative_tokens 3",
        "--spec.num_speculative_tokens=3",
        """-sc '{"num_speculative_tokens": 3}'""",
        "--spec-method ngram --spec-tokens 3",
    ],
)
def test_speculation_is_seen_in_any_spelling(spelling):
    words = line(engine_args=spelling)
    assert "--async-scheduling" not in words
    assert "--max-cudagraph-capture-size 256" in words


def test_other_flags_are_not_taken_for_speculation():
    assert "--async-scheduling" in line(engine_args="--download-dir /speculative --seed 1")


@pytest.mark.parametrize(
    ("extra", "sequences"),
    [
        ("", 64),
        ("--max-num-seqs 8", 8),
        ("--max_num_seq=128", 128),
        ("--max-num-active-seqs 12", 12),
        ("--max-num-seqs 8 -dp 4", 32),
    ],
)
def test_the_sequence_limit_is_the_one_that_vllm_uses(extra, sequences):
    assert max_sequences(shlex.split(line(engine_args=extra))) == sequences


@pytest.mark.parametrize(
    ("causes", "steps"),
    [
        ("MEMORY " * 4, "0 LOW_MEMORY, 1 PUBLIC, 0 PUBLIC, 0 SAFE"),
        ("UNDER_LOAD MEMORY", "0 NO_ASYNC, 0 LOW_MEMORY_NO_ASYNC"),
        ("MEMORY UNDER_LOAD", "0 LOW_MEMORY, 0 LOW_MEMORY_NO_ASYNC"),
        ("ASYNC_SCHEDULING", "0 NO_ASYNC"),
        ("ARGUMENTS", "0 PUBLIC"),
        ("INSTALL MEMORY MEMORY MEMORY", "1 TUNED, 1 LOW_MEMORY, 1 PUBLIC, 1 SAFE"),
        ("IMPORT UNDER_LOAD", "1 TUNED, 1 NO_ASYNC"),
        ("TIMEOUT TIMEOUT", "1 TUNED, 1 PUBLIC"),
        ("UNKNOWN UNKNOWN", "0 LOW_MEMORY_NO_ASYNC, 1 TUNED"),
    ],
)
def test_the_cause_picks_the_next_step(causes, steps):
    fallbacks, taken = Fallbacks("h100", 2), []
    for cause in causes.split():
        assert fallbacks.advance(Cause[cause])
        taken.append(f"{fallbacks.step.installation} {fallbacks.step.flags.name}")
    assert ", ".join(taken) == steps


def test_no_step_is_tried_twice_and_the_safest_flags_come_last():
    chance = random.Random(0)
    causes = [cause for cause in Cause if cause is not Cause.INSTALL]
    for _ in range(300):
        fallbacks = Fallbacks(chance.choice(["h100", "gpu", "cpu"]), chance.choice([1, 2]))
        taken = [fallbacks.step]
        while fallbacks.advance(chance.choice(causes)):
            taken.append(fallbacks.step)
        safest = [step.flags is Flags.SAFE for step in taken]
        assert len(set(taken)) == len(taken)
        assert safest == sorted(safest) and safest[-1]
