"""Recognising a model's family, and the flags that follow from the model."""

import json
import shlex
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aimo.config.families import family_of, known_families
from aimo.config.loader import resolve
from aimo.config.settings import Settings
from aimo.serving.command import Flags
from aimo.serving.install import Installation
from tests.fake_engine import FakeEngine
from tests.serving.test_flags import MIDDLE, NEW, OLD, line

R1 = "DeepSeek-R1 distills"
R1_TEMPLATE = "{{ content.split('</think>')[-1] }}<\uff5cAssistant\uff5c>"


def name_of(model):
    return (family := family_of(str(model))) and family.name


def folder(path, model_type, template="", **config):
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.json").write_text(json.dumps({**config, "model_type": model_type}))
    (path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    return str(path)


def options(*arguments, **cfg):
    """Maps each word of the command line to the next. As in vLLM, a flag's last value counts."""
    return dict(pairwise([*shlex.split(line(*arguments, **cfg)), ""]))


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("gpt-oss", "openai/gpt-oss-120b gpt-oss:20b GPT_OSS_20b-mxfp4.gguf"),
        ("Qwen3", "Qwen/Qwen3-8B qwen3:8b qwen3 Qwen3-4B-Q4_K_M.gguf /in/qwen-3/transformers/8b/1"),
        ("Qwen3 Thinking", "Qwen/Qwen3-30B-A3B-Thinking-2507 qwen3:4b-thinking"),
        ("Qwen3 Instruct", "Qwen/Qwen3-4B-Instruct-2507 qwen3:30b-instruct"),
        ("Qwen3 Coder", "Qwen/Qwen3-Coder-30B-A3B-Instruct qwen3-coder:30b"),
        ("Qwen3.5 and 3.6", "Qwen/Qwen3.5-35B-A3B qwen3.6:27b qwen-3-5-9b Qwen3_5-4B.gguf"),
        ("Qwen3.8", "Qwen/Qwen3.8-27B-FP8 qwen3.8 qwen3-8-27b /qwen3/Qwen3.8-27B/model.gguf"),
        (R1, "deepseek-ai/DeepSeek-R1-Distill-Llama-8B DeepSeek-R1-0528-Qwen3-8B deepseek-r1:7b"),
        ("Nemotron 3 and Cascade 2", "nvidia/Nemotron-Cascade-2-30B-A3B nemotron-3-nano:30b"),
        ("Gemma 4", "google/gemma-4-31B-it gemma4:26b"),
        ("SmolLM3", "HuggingFaceTB/SmolLM3-3B C:\\models\\smollm3-q4_0.gguf"),
        (None, "HuggingFaceTB/SmolLM2-135M-Instruct Qwen/Qwen2.5-3B qwen-3b qwen-32b gemma-3-4b"),
        (None, "gemma-4b nvidia/NVIDIA-Nemotron-Nano-9B-v2 ~owner/model gpt-5"),
    ],
)
def test_a_name_gives_the_family(family, names):
    assert {name: name_of(name) for name in names.split()} == dict.fromkeys(names.split(), family)


@pytest.mark.parametrize(
    ("family", "model_type", "template"),
    [
        ("gpt-oss", "gpt_oss", ""),
        ("gpt-oss", "gpt_oss_puzzle", ""),
        ("Qwen3", "qwen3", "enable_thinking <tool_call>"),
        ("Qwen3 Thinking", "qwen3_moe", "{{ '<|im_start|>assistant\\n<think>\\n' }}"),
        ("Qwen3 Instruct", "qwen3", "<tool_call>"),
        ("Qwen3 Coder", "qwen3_moe", "<tool_call>\n<function="),
        ("Qwen3.5 and 3.6", "qwen3_5_moe", "enable_thinking <function="),
        ("Qwen3.8", "qwen3_5", "enable_thinking xhigh"),
        (R1, "llama", R1_TEMPLATE),
        (R1, "qwen3", R1_TEMPLATE),
        ("Gemma 4", "gemma4", "<|turn>"),
        (None, "qwen2", "<tool_call>"),
        (None, "nemotron_h", "<TOOLCALL>"),
    ],
)
def test_a_folders_files_outweigh_its_name(tmp_path, family, model_type, template):
    path = tmp_path / "deepseek-r1-against-smollm3"
    assert name_of(folder(path, model_type, template, audio_config={"model_type": "x"})) == family


def test_a_folder_without_a_template_goes_by_its_name_and_then_its_type(tmp_path):
    assert name_of(folder(tmp_path / "r1-distill", "qwen2")) == R1
    assert name_of(folder(tmp_path / "mine", "qwen2")) is None
    assert name_of(folder(tmp_path / "mine", "qwen3")) == "Qwen3"


@given(st.text(max_size=300))
def test_any_name_has_a_known_family_or_none(name):
    assert family_of(name) in (*known_families(), None)


def test_each_familys_sampling_is_made_of_valid_settings():
    for family in known_families():
        assert Settings(**family.sampling).temperature == family.sampling["temperature"]


@pytest.mark.parametrize("flags", Flags)
def test_the_familys_flags_stay_on_every_step_and_gpt_oss_keeps_its_own(tmp_path, flags):
    given = options(flags, NEW, model_path=folder(tmp_path, "qwen3_5", "xhigh"))
    assert (given["--tool-call-parser"], given["--reasoning-parser"]) == ("qwen3_coder", "qwen3")
    assert {"--enable-auto-tool-choice", "--language-model-only"} <= given.keys()
    assert given["--kv-cache-dtype"] == "auto"
    assert "--moe-backend" not in given
    assert "parser" not in line(flags, NEW) + line(flags, model_path="owner/unknown")
    assert options(flags, NEW, backend="chat")["--tool-call-parser"] == "openai"


def test_the_users_choices_win(tmp_path):
    model = folder(tmp_path, "smollm3", max_position_embeddings=8192)
    cfg = {"kv_cache_dtype": "fp8", "context_tokens": 9000, "engine_args": "--tool-call-parser x"}
    given = options(Flags.LOW_MEMORY, NEW, model_path=model, **cfg)
    names = ("--kv-cache-dtype", "--max-model-len", "--tool-call-parser")
    assert [given[name] for name in names] == ["fp8", "9000", "x"]


def test_an_unset_context_stays_within_the_models_limit_and_the_memory(tmp_path):
    model = folder(tmp_path, "llama", text_config={"max_position_embeddings": 2048})
    for profile in ("h100", "gpu", "cpu"):
        assert options(model_path=model, profile=profile)["--max-model-len"] == "2048"
    assert options(Flags.LOW_MEMORY, NEW, model_path=model)["--max-model-len"] == "auto"
    assert options(Flags.LOW_MEMORY, NEW)["--max-model-len"] == "65536"


def test_old_parsers_get_one_token_at_a_time():
    assert options(Flags.PUBLIC, OLD, model_path="Qwen/Qwen3-8B")["--stream-interval"] == "1"
    assert options(Flags.TUNED, MIDDLE, model_path="Qwen/Qwen3-8B")["--stream-interval"] == "20"


def test_a_recurrent_model_gets_flags_that_its_cache_allows(tmp_path):
    model = folder(tmp_path, "nemotron_h", "<function=", mamba_num_heads=64)
    for flags in (Flags.TUNED, Flags.SAFE):
        assert options(flags, NEW, model_path=model)["--max-num-batched-tokens"] == "8192"
    assert "--enable-prefix-caching" not in options(version=MIDDLE, model_path=model, profile="cpu")


@pytest.mark.parametrize(
    ("text", "version"), [("0.19.1rc1", (0, 19, 1)), ("0.1.dev9+g1", (0, 1, 0)), ("dev", ())]
)
def test_the_version_of_any_build_is_read(tmp_path, text, version):
    assert Installation(str(FakeEngine(tmp_path, version=text).python)).version() == version


@pytest.mark.parametrize(
    ("profile", "model", "tokens"),
    [
        ("h100", "Qwen/Qwen3.8-27B-FP8", 131_072),
        ("h100", "Qwen/Qwen3-8B", 40_960),
        ("h100", "owner/unknown", 65_536),
        ("gpu", "Qwen/Qwen3.8-27B-FP8", 32_768),
        ("cpu", "HuggingFaceTB/SmolLM3-3B", 16_384),
        ("cpu", "HuggingFaceTB/SmolLM2-135M-Instruct", 4096),
    ],
)
def test_an_unset_context_follows_the_family_and_the_machine(profile, model, tokens):
    cfg = {"profile": profile, "model_path": model}
    assert (resolve(cfg).context_tokens, options(**cfg)["--max-model-len"]) == (tokens, str(tokens))
    assert resolve(cfg, {"context_tokens": 5000}).context_tokens == 5000


def test_a_reasoning_model_on_the_cpu_is_left_to_reason():
    small = resolve({"profile": "cpu"})
    reasoning = resolve({"profile": "cpu", "model_path": "HuggingFaceTB/SmolLM3-3B"})
    for name in ("code_first", "attempt_tokens", "turns", "system_prompt", "preference_prompt"):
        assert getattr(small, name) != getattr(reasoning, name) == getattr(Settings(), name)
    assert "temperature" not in reasoning.model_fields_set
