"""The peer's side of harness.py and harness_model.py. It runs under a Python that has inspect_ai.

It prints its accuracy, its output tokens, and the final replies to each problem, as JSON.
"""

import argparse
import json
import re

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import get_model
from inspect_ai.scorer import pattern
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import python

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("base_url")
parser.add_argument("file")
parser.add_argument("--model", default="model")
parser.add_argument("--system", default="End with the answer in a box.")
parser.add_argument("--stream", action="store_true", help="with five logprobs a token")
parser.add_argument("--turns", type=int, default=128)
parser.add_argument("--config", type=json.loads, default={}, help="options of generation, as JSON")
arguments = parser.parse_args()

task = inspect_ai.Task(
    dataset=json_dataset(arguments.file, FieldSpec(input="problem", target="answer")),
    solver=[system_message(arguments.system), use_tools(python()), generate()],
    scorer=pattern(re.escape("\\boxed{") + r"(\d+)\}[^}]*$"),
    epochs=inspect_ai.Epochs(8, "mode"),
    sandbox="local",
    message_limit=2 + 2 * arguments.turns,
)
model = get_model(
    f"openai-api/local/{arguments.model}",
    base_url=arguments.base_url,
    api_key="none",
    stream=arguments.stream,
)
logprobs = {"logprobs": True, "top_logprobs": 5} if arguments.stream else {}
options = logprobs | arguments.config
[log] = inspect_ai.eval(task, model, display="none", max_connections=64, **options)
tokens = sum(usage.output_tokens for usage in log.stats.model_usage.values())
replies = {}
for sample in log.samples:
    replies.setdefault(sample.id, []).append(sample.output.completion)
accuracy = log.results.scores[0].metrics["accuracy"].value
print(json.dumps({"accuracy": accuracy, "tokens": tokens, "replies": replies}))
