"""Finding out what a server is and takes, and the sessions on it, without kernels."""

import asyncio
import time

import pytest

from aimo.backends.choice import open_model
from aimo.backends.protocol import Opening, Sampling, Stop
from aimo.config.loader import resolve
from aimo.errors import UsageError
from aimo.runtime.diagnosis import check_servers
from aimo.serving.http import proxy_for, retry_after
from tests.scripted import Scripted, final
from tests.scripted_chat import KINDS, Reply, ScriptedChat
from tests.support import eventually

OPENING, SAMPLING = Opening("Solve.", "What is it?", "Runs Python."), Sampling(1, 1.0, True)


async def one_turn(session, servers, backend):
    await session.generate(20_000)
    return servers, backend


def talk(servers, conversation=one_turn, **cfg):
    """Returns what `conversation` returns, and what the user was told."""

    async def run():
        settings = resolve({"base_url": [each.url for each in servers], **cfg})
        async with open_model(settings, notes.append) as (pool, backend):
            session = backend.open(OPENING, SAMPLING, pool, settings)
            return await conversation(session, pool, backend)

    notes = []
    return asyncio.run(run()), notes


def sent(kind="vLLM", name="model", **cfg):
    with ScriptedChat(["Hi"], kind, names=[name]) as server:
        talk([server], **cfg)
    return server.requests[0].body


@pytest.mark.parametrize(
    ("kind", "facts"),
    [
        ("vLLM", "vLLM; the chat back end; native tool calls; prefill; 32,768 tokens"),
        ("llama-server", "32,768 tokens of context; 2 at once; logprobs"),
        ("Ollama", "no prefill; 4,096 tokens of context; 1 at once; logprobs"),
        ("SGLang", "on SGLang; the chat back end; native tool calls"),
        ("API", "64 at once; no logprobs"),
    ],
)
def test_doctor_says_what_each_server_gives(kind, facts):
    with ScriptedChat(["Hi"], kind) as server:
        assert facts in asyncio.run(check_servers(resolve({"base_url": server.url})))


@pytest.mark.parametrize("kind", KINDS)
def test_gpt_oss_without_token_ids_is_chat(kind):
    assert sent(kind, "gpt-oss-20b")["reasoning_effort"] == "high"
    with pytest.raises(UsageError, match="token ids"):
        sent(kind, "gpt-oss-20b", backend="harmony")


def test_harmony_takes_the_same_settings_or_refuses_them_by_name():
    cfg = {"top_k": 7, "presence_penalty": 0.5, "extra_body": {"priority": 1}}
    with Scripted(lambda _: final(1)) as server:
        talk([server], reasoning_effort="low", **cfg)
        for name, value in (("thinking", False), ("reasoning_effort", "xhigh")):
            with pytest.raises(UsageError, match=name):
                talk([server], **{name: value})
    [request] = server.requests
    assert "Reasoning: low" in request.prompt
    assert [request.body[name] for name in ("top_k", "presence_penalty", "priority")] == [7, 0.5, 1]


def test_unset_sampling_follows_the_model_or_else_the_server():
    names = ("temperature", "top_p", "top_k", "min_p")
    assert [sent(name="Qwen/Qwen3-8B").get(each) for each in names] == [0.6, 0.95, 20, 0]
    assert not sent().keys() & {*names}
    body = sent(name="Qwen/Qwen3-8B", top_k=5, presence_penalty=1, extra_body={"top_a": 1})
    assert (body["top_k"], body["presence_penalty"], body["top_a"]) == (5, 1, 1)


def test_thinking_is_on_until_it_is_turned_off():
    assert sent()["chat_template_kwargs"] == {"enable_thinking": True, "thinking": True}
    assert not any(sent(thinking=False)["chat_template_kwargs"].values())
    assert {sent(kind, thinking=False)["reasoning_effort"] for kind in ("Ollama", "API")} == {
        "none"
    }


def test_a_hosted_api_refuses_each_field_once_and_the_user_is_told():
    async def conversation(session, servers, _):
        await session.generate(20_000)
        refused = len(server.refused)
        session.add_user("And?")
        await session.generate(20_000)
        assert await servers.responds()
        return len(server.refused) - refused

    with ScriptedChat(["a", "b"], "API", names=["qwen3-8b"]) as server:
        later, notes = talk([server], conversation)
    assert (later, server.requests[1].body["max_completion_tokens"]) == (0, 16_384)
    for name in ("min_p", "top_k", "temperature", "logprobs"):
        assert sum(f"refuses {name}," in note for note in notes) == 1


@pytest.mark.parametrize(
    ("kind", "cfg", "name"),
    [
        ("API", {"top_k": 5}, "top_k"),
        ("API", {"temperature": (0.5, 0.7)}, "temperature"),
        ("API", {"top_logprobs": 3}, "top_logprobs"),
        ("API", {"extra_body": {"top_a": 1}}, "top_a"),
        ("Ollama", {"min_p": 0.1}, "min_p"),
        ("vLLM", {"extra_body": {"stream": False}}, "stream"),
    ],
)
def test_a_field_that_the_user_set_is_an_error_if_it_cannot_work(kind, cfg, name):
    with pytest.raises(UsageError, match=name):
        sent(kind, **cfg)


def test_a_presets_value_is_not_the_users():
    assert "temperature" not in sent("API", preset="arya")


def test_several_models_need_a_name():
    with ScriptedChat(["Hi"], "Ollama", names=["a:latest", "b:latest"]) as server:
        with pytest.raises(UsageError, match="--model: a:latest, b:latest"):
            talk([server])
        talk([server], model_path="b")
    assert server.requests[0].body["model"] == "b:latest"


def test_retry_after_is_waited_for():
    def script(request):
        times.append(time.monotonic())
        return "Hi" if request.number else Reply("Slow", status=429, headers={"Retry-After": "0.6"})

    times = []
    with ScriptedChat(script, "API") as server:
        talk([server])
    assert times[1] - times[0] >= 0.6
    assert retry_after({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert retry_after({"Retry-After": "soon"}) is None


def test_an_attempt_moves_to_a_server_of_another_kind():
    down = ScriptedChat(lambda _: Reply("Down", status=503))
    with down, ScriptedChat(["Hi"], "llama-server", context=9000) as up:
        (servers, _), _ = talk([down, up])
    assert (len(up.requests), servers.context_tokens, servers.batch_size) == (1, 9000, 66)


def test_cancelling_closes_the_connection_and_keeps_the_text():
    async def conversation(session, *_):
        task = asyncio.create_task(session.generate(99))
        await asyncio.to_thread(eventually, lambda: session.sampled == 2)
        task.cancel()
        assert await asyncio.to_thread(eventually, lambda: not server.streams)
        return session.messages[-1].text

    with ScriptedChat([Reply(reasoning="So far", fault="stall")]) as server:
        assert talk([server], conversation)[0] == "So far"


@pytest.mark.parametrize("kind", ["vLLM", "API"])
def test_a_thought_can_be_added_and_a_fork_sees_it_all(kind):
    async def conversation(session, *_):
        turn = await session.generate(99, lambda: session.sampled == 2)
        assert (turn.stop, session.writing) == (Stop.PAUSED, "reasoning")
        fork = session.fork(SAMPLING)
        session.prefill("reasoning", "Wait.")
        assert (await session.generate(99)).stop is Stop.FINAL
        fork.add_user("Why?")
        await fork.generate(99)
        return [each.text for each in fork.messages]

    with ScriptedChat(
        [Reply(reasoning="So far", fault="stall"), Reply("1", "x"), "2"], kind
    ) as server:
        assert talk([server], conversation)[0] == ["Why?", "2"]
    _, steered, forked = server.requests
    assert "So far\n\nWait." in steered.prompt
    assert ("So far" in forked.prompt, "Wait." in forked.prompt) == (True, False)


def test_a_proxy_is_used_but_never_for_this_machine(monkeypatch):
    with ScriptedChat(["Hi"], "API") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "direct.invalid")
        proxy.url = "http://model.invalid/v1"
        talk([proxy])
    assert len(proxy.requests) == 1
    hosts = ("127.0.0.2", "localhost:80", "[::1]", "0.0.0.0", "direct.invalid")
    assert not any(proxy_for(f"http://{host}/v1") for host in hosts)
