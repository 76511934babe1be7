"""The families of models, other than gpt-oss, that the solver knows."""

from dataclasses import replace

from aimo.config.families import Family


def _sampling(temperature: float, top_p: float, **more: float) -> dict[str, float]:
    return {"temperature": temperature, "top_p": top_p, "min_p": 0.0, **more}


_QWEN3 = Family(
    "Qwen3",
    name_pattern=r"qwen-?3(?![.\db])",
    model_types=("qwen3", "qwen3_moe", "qwen3_next", "qwen3_vl", "qwen3_vl_moe"),
    sampling=_sampling(0.6, 0.95, top_k=20),
    context_tokens=40_960,
    tool_parser="hermes",
    reasoning_parser="qwen3",
)
_QWEN3_INSTRUCT = replace(
    _QWEN3,
    name="Qwen3 Instruct",
    name_pattern=r"qwen-?3[-:].*instruct",
    template_pattern=r"\A(?!.*enable_thinking)",
    sampling=_sampling(0.7, 0.8, top_k=20),
    context_tokens=65_536,
    reasoning_parser=None,  # a parser would take the whole reply for reasoning
)
_QWEN3_5 = Family(
    "Qwen3.5 and 3.6",
    name_pattern=r"qwen-?3[.-][5-7](?![\db])",
    model_types=("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"),
    sampling=_sampling(1.0, 0.95, top_k=20, presence_penalty=1.5),
    context_tokens=131_072,
    tool_parser="qwen3_coder",
    reasoning_parser="qwen3",
    vllm_options={"language-model-only": True},
    oldest_vllm=(0, 17, 0),
)

# The first family that fits is taken, so a narrower one stands before a wider one.
CHAT_FAMILIES = (
    Family(
        "DeepSeek-R1 distills",
        name_pattern=r"deepseek-?r1|r1-distill",
        model_types=("qwen2", "qwen3", "llama"),
        template_pattern=r"\A(?=.*\uff5cAssistant\uff5c).*</think>",
        sampling=_sampling(0.6, 0.95),
        context_tokens=65_536,
        tool_parser=None,  # their templates show the model no tools
        reasoning_parser="deepseek_r1",
    ),
    replace(
        _QWEN3_5,
        name="Qwen3.8",
        name_pattern=r"qwen-?3[.-]8(?![\db])",
        template_pattern=r"xhigh",
        sampling=_sampling(1.0, 0.95, top_k=20),
        efforts=("low", "medium", "xhigh"),
    ),
    _QWEN3_5,
    replace(
        _QWEN3_INSTRUCT,
        name="Qwen3 Coder",
        name_pattern=r"qwen-?3-coder",
        template_pattern=r"<function=",
        tool_parser="qwen3_coder",
    ),
    replace(
        _QWEN3,
        name="Qwen3 Thinking",
        name_pattern=r"qwen-?3[-:].*thinking",
        template_pattern=r"\A(?!.*enable_thinking).*assistant(\\n|\n)<think>",
        context_tokens=131_072,
        reasoning_parser="deepseek_r1",  # the prompt opens <think>, which 0.11's qwen3 can't follow
    ),
    _QWEN3_INSTRUCT,
    _QWEN3,
    Family(
        "Nemotron 3 and Cascade 2",
        name_pattern=r"nemotron-?(3|cascade-2)(?![\db])",
        model_types=("nemotron_h", "nemotron_h_puzzle"),
        template_pattern=r"<function=",
        sampling=_sampling(1.0, 0.95),
        context_tokens=131_072,
        tool_parser="qwen3_coder",
        reasoning_parser="nemotron_v3",
        vllm_options={"mamba-ssm-cache-dtype": "float32"},
        oldest_vllm=(0, 17, 1),
    ),
    Family(
        "Gemma 4",
        name_pattern=r"gemma-?4(?![\db])",
        model_types=("gemma4", "gemma4_text", "gemma4_unified"),
        sampling=_sampling(1.0, 0.95, top_k=64),
        context_tokens=65_536,
        tool_parser="gemma4",
        reasoning_parser="gemma4",
        vllm_options={"language-model-only": True},
        oldest_vllm=(0, 19, 1),
    ),
    Family(
        "SmolLM3",
        name_pattern=r"smollm-?3(?![\db])",
        model_types=("smollm3",),
        sampling=_sampling(0.6, 0.95),
        context_tokens=65_536,
        tool_parser="hermes",
        reasoning_parser="qwen3",  # deepseek_r1 leaves the model's <think> in the reasoning
    ),
)
