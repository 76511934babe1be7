"""Grows one conversation with the model's tokens, through whatever the servers do."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from itertools import count
from math import inf

from aimo.engine.conversation import Conversation
from aimo.engine.model import Model
from aimo.engine.server import Chunk, Refusal, Server, ServerFault
from aimo.policy.attempts import Sampling
from aimo.policy.confidence import token_entropy
from aimo.settings import Settings

# vLLM starts each request's generator afresh, so one seed for all would replay the same noise.
SEED_STRIDE = 1_000_003
_LEAST_TRIES = 4
_FIRST_CONTACT_SECONDS = 10  # the patience with servers that have never sent a token


class Generator:
    """Stays on one server, which has the conversation's prefix cached, until that one fails."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        sampling: Sampling,
        conversation: Conversation,
        server: Server | None = None,
    ) -> None:
        self.entropies: list[float] = []
        self.fault = ""  # the latest failure, until tokens come again
        self.server = model.take(server)
        self._model = model
        self._settings = settings
        self._conversation = conversation
        self._seeds = count(sampling.seed, SEED_STRIDE)
        self._request = {
            "model": model.name,
            "temperature": sampling.temperature,
            "top_p": settings.top_p,
            "min_p": settings.min_p,
            "logprobs": settings.top_logprobs or None,
            "return_tokens_as_token_ids": True,  # as strings, different tokens can collide
            **model.dialect.stop,
        }

    def close(self) -> None:
        self._model.release(self.server)

    async def generate(self, tokens: int, enough: Callable[[], bool]) -> str | None:
        """Sample up to `tokens`. Returns the finish reason, or None once `enough()` says so.

        After a failure it goes on from the tokens received, and raises when that seems hopeless.
        """
        limit = len(self._conversation.ids) + tokens
        failures, failing_since = 0, 0.0
        while True:
            if self._model.engine:
                await self._model.engine.ready()
            before, began = len(self._conversation.ids), time.monotonic()
            try:
                return await self._stream(limit - before, enough)
            except ServerFault as fault:
                self.fault = str(fault)
                if isinstance(fault, Refusal) and len(self._model.servers) <= failures + 1:
                    raise
                if not failures or len(self._conversation.ids) > before:
                    failures, failing_since = 0, began
                failures += 1
                if failures >= _LEAST_TRIES and time.monotonic() - failing_since > self._patience():
                    raise
            if self._conversation.ended and len(self._conversation.ids) > before:
                return "stop"  # all that was lost is the frame that says so
            self._model.report_failure(self.server)
            self._model.release(self.server)
            self.server = self._model.take()
            await asyncio.sleep(min(0.05 * 2 ** min(failures, 10), 4))

    def _patience(self) -> float:
        seconds = self._settings.stall_timeout
        return seconds if self._model.heard_at > -inf else min(seconds, _FIRST_CONTACT_SECONDS)

    async def _stream(self, tokens: int, enough: Callable[[], bool]) -> str | None:
        if tokens < 1:
            return "length"
        seed = next(self._seeds) % 2**63
        request = {
            **self._request,
            "prompt": self._conversation.ids,
            "max_tokens": tokens,
            "seed": seed,
        }
        finish = None
        async with aclosing(self.server.stream(request)) as chunks:
            async for chunk in chunks:  # read to the end, so that the connection is used again
                self._take(chunk)
                finish = chunk.finish or finish
                if not finish and enough():
                    break
        return finish

    def _take(self, chunk: Chunk) -> None:
        self.fault = ""
        if chunk.ids:
            self._conversation.extend(chunk.ids)
        most = self._settings.top_logprobs
        # A sampled token that is not among the top ones comes as one entry more.
        self.entropies += [
            token_entropy(top.values() if len(top) <= most else sorted(top.values())[-most:])
            for top in chunk.logprobs
            if top
        ]
