"""Each family's flags and reply format against vLLM's own parsers: `make test-engine`."""

import json
import subprocess
from pathlib import Path

import pytest

from aimo.config.families import known_families
from aimo.config.loader import resolve
from aimo.serving.checkpoint import Checkpoint
from aimo.serving.command import Flags, arguments
from aimo.serving.install import find_installation
from aimo.serving.weights import model_folder

pytestmark = [pytest.mark.engine, pytest.mark.timeout(300)]

THOUGHT = "A sum is needed, so I run code."
CODES = ['for n in range(3):\n    print(f"{n}\\n", n < 2)', "42"]
JSON_CALLS = "\n".join(
    f"<tool_call>\n{json.dumps({'name': 'python', 'arguments': {'code': code}})}\n</tool_call>"
    for code in CODES
)
XML_CALLS = "\n".join(
    f"<tool_call>\n<function=python>\n<parameter=code>\n{code}\n</parameter>\n</function>\n"
    "</tool_call>"
    for code in CODES
)
GEMMA_CALLS = "".join(
    f'<|tool_call>call:python{{code:<|"|>{code}<|"|>}}<tool_call|>' for code in CODES
)
FENCE = f"```python\n{CODES[0]}\n```"
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
GEMMA_TAGS = ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>', "<|turn>"]
TURN = "<|im_start|>assistant\n"
OPENED, CLOSED = f"{TURN}<think>\n", f"{THOUGHT}\n</think>\n\n"

# The end of the prompt that each family's template writes, and a reply in its format.
FORMATS = {
    "gpt-oss": ("", ""),  # its parser reads Harmony's own token ids, so only its flags are checked
    "DeepSeek-R1 distills": ("<think>\n", CLOSED + FENCE),
    "Qwen3.8": (OPENED, CLOSED + XML_CALLS),
    "Qwen3.5 and 3.6": (OPENED, CLOSED + XML_CALLS),
    "Qwen3 Coder": (TURN, XML_CALLS),
    "Qwen3 Thinking": (OPENED, CLOSED + JSON_CALLS),
    "Qwen3 Instruct": (TURN, JSON_CALLS),
    "Qwen3": (TURN, "<think>\n" + CLOSED + JSON_CALLS),
    "Nemotron 3 and Cascade 2": (OPENED, f"{THOUGHT}\n{XML_CALLS}"),  # it may skip </think>
    "Gemma 4": ("<|turn>model\n", f"<|channel>thought\n{THOUGHT}\n<channel|>{GEMMA_CALLS}"),
    "SmolLM3": (TURN, "<think>\n" + CLOSED + JSON_CALLS),
}


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    installation = find_installation(resolve({"profile": "cpu"}))
    version, settings = installation.version(), resolve({"profile": "h100", "backend": "chat"})
    cases = {}
    for family in known_families():
        model = Checkpoint(Path("model"), family, None, recurrent=False)
        prompt, reply = FORMATS[family.name]
        cases[family.name] = {
            "arguments": [arguments(settings, flags, version, model, 1)[2:] for flags in Flags],
            "prompt": prompt,
            "reply": reply,
            "tags": GEMMA_TAGS if family.name == "Gemma 4" else TAGS,
        }
    out = tmp_path_factory.mktemp("parsers") / "results.json"
    tokenizer = model_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
    script = Path(__file__).with_name("vllm_parsers.py")
    line = [installation.python, "-I", script, tokenizer, out]
    subprocess.run(line, input=json.dumps(cases), text=True, check=True)
    return json.loads(out.read_text())


@pytest.mark.parametrize("name", [name for name, (_, reply) in FORMATS.items() if reply])
def test_vllm_parses_the_familys_reply_in_chunks_of_any_size(parsed, name):
    reply = FORMATS[name][1]
    assert parsed[name]
    for chunk_size, result in enumerate(parsed[name], 1):
        codes = [json.loads(call)["code"] for call in result["calls"]]
        assert (result["reasoning"], result["content"], codes) == (
            THOUGHT if THOUGHT in reply else "",
            FENCE if FENCE in reply else "",
            [] if FENCE in reply else CODES,
        ), chunk_size
