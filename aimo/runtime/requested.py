"""The sampling and the tool's description as the model gets them, for the trace's header."""

from pydantic import JsonValue

from aimo.runtime.attempt_spec import AttemptSpec, opening_for
from aimo.runtime.resources import Runtime

_SAMPLING = ("top_p", "min_p", "top_k", "presence_penalty")
_PENALTIES = ("frequency_penalty", "repetition_penalty")  # these come only from `extra_body`


def sampling_sent(runtime: Runtime) -> dict[str, JsonValue]:
    """The sampling and thinking fields that are sent. None leaves one to the server.

    Each attempt records its own temperature, so that is here only if it is overruled or not sent.
    """
    request = runtime.backend.sampling_sent
    sent = {name: request.get(name) for name in (*_SAMPLING, "thinking", "reasoning_effort")}
    return sent | {name: request[name] for name in ("temperature", *_PENALTIES) if name in request}


def tool_descriptions(runtime: Runtime) -> tuple[str, ...]:
    """The Python tool's descriptions, with what is preloaded, in their order of rotation."""
    settings = runtime.settings
    count = 1 if isinstance(settings.tool_prompt, str) else len(settings.tool_prompt)
    spec = AttemptSpec(tools=settings.python)
    openings = (opening_for(spec, "", settings, n, runtime.preloaded) for n in range(count))
    return tuple(opening.tool for opening in openings if opening.tool)
