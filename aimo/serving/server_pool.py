"""Spreads attempts over the servers of one model, and keeps track of their limits."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from aimo.config.families import GPT_OSS, Family
from aimo.config.settings import Settings
from aimo.serving import command
from aimo.serving.engine import Engine, Launch
from aimo.serving.limits import inspect_launch, inspect_remote
from aimo.serving.server import Metrics, ModelCard, Server, ServerFault

_SHUN_SECONDS = 120
_ASSUMED_CONTEXT = 131_072  # if nothing tells; a server's refusal then corrects it


@dataclass
class ServerPool:
    """Spreads attempts over the servers, and knows the limits of what runs on them now.

    `batch_size` and `kv_tokens` are totals over all servers. `kv_tokens` is None if unknown.
    """

    settings: Settings
    model: str  # its name on the servers
    family: Family | None
    servers: list[Server]
    context_tokens: int
    batch_size: int
    engine: Engine | None = None
    _rooms: dict[Server, int | None] = field(default_factory=dict)
    _load: Counter[Server] = field(default_factory=Counter)
    _failed_at: dict[Server, float] = field(default_factory=dict)
    _counted: dict[Server, Counter[str]] = field(default_factory=dict)

    @property
    def gpt_oss(self) -> bool:
        return self.family is GPT_OSS

    @property
    def kv_tokens(self) -> int | None:
        stated = (self.settings.kv_cache_tokens or 0) * len(self.servers)
        return stated or sum(filter(None, self._rooms.values())) or None

    @property
    def heard_at(self) -> float:
        return max(server.heard_at for server in self.servers)

    def take(self, server: Server | None = None) -> Server:
        """Assigns an attempt to `server`, or else to the least busy server that works."""
        server = server or min(self.servers, key=lambda s: (self._shunned_at(s), self._busy(s)))
        self._load[server] += 1
        return server

    def _busy(self, server: Server) -> float:
        return self._load[server] / (server.slots or self.settings.batch_size)

    def release(self, server: Server) -> None:
        self._load[server] -= 1

    def report_failure(self, server: Server) -> None:
        self._failed_at[server] = time.monotonic()
        if self.engine:
            self.engine.suspect()

    def is_failing(self, server: Server) -> bool:
        return self._shunned_at(server) > -inf

    def _shunned_at(self, server: Server) -> float:
        """Returns the time of the server's failure if it is recent and no token has come since."""
        failed_at = self._failed_at.get(server, -inf)
        lately = failed_at > max(server.heard_at, time.monotonic() - _SHUN_SECONDS)
        return failed_at if lately else -inf

    @property
    def restarting(self) -> bool:
        return bool(self.engine and self.engine.restarting)

    async def ready(self) -> None:
        if self.engine:
            await self.engine.ready()

    async def responds(self) -> bool:
        return any(await asyncio.gather(*(s.responds(self.model, 8) for s in self.servers)))

    async def read_counters(self) -> Counter[str]:
        """Returns what the servers have counted since the last call.

        It also refreshes the limits of servers in `base_url`, which may restart at any time.
        """
        return sum(await asyncio.gather(*map(self._read, self.servers)), Counter())

    async def _read(self, server: Server) -> Counter[str]:
        if server.kind != "vLLM" or (metrics := await server.metrics()) is None:
            return Counter()
        before = self._counted.get(server, Counter())
        self._counted[server] = metrics.counters
        restarted = any(metrics.counters.get(name, -1) < count for name, count in before.items())
        if not self.engine:
            await self._refresh_remote(server, metrics, restarted)
        elif not self._rooms.get(server) and not (server.filter.legacy or self.restarting):
            self._rooms[server] = metrics.kv_tokens  # the reading at its start gave nothing
        return +metrics.counters if restarted else metrics.counters - before

    async def _refresh_remote(self, server: Server, metrics: Metrics, restarted: bool) -> None:
        self._rooms[server] = await inspect_remote(server, metrics, self.gpt_oss)
        if restarted:
            server.filter.forget_refusals()
            with suppress(ServerFault):
                cards = [card for card in await server.models() if card.id == self.model]
                others = [self.context_tokens] if len(self.servers) > 1 else []
                if cards and cards[0].max_model_len:
                    own = shortest_context(self.settings, cards, self.family)
                    self.context_tokens = min([own, *others])

    async def adopt(self, launch: Launch) -> None:
        """Takes over the name and the limits of the engine that has just started."""
        [server] = self.servers
        room = await inspect_launch(server, launch, self.gpt_oss)
        self._rooms[server] = room
        self._counted.clear()
        self.model = launch.card.id
        self.context_tokens = shortest_context(self.settings, [launch.card], self.family)
        if self.gpt_oss:
            self.context_tokens = min(self.context_tokens, self.settings.context_tokens)
        self.batch_size = command.max_sequences(launch.arguments)


def shortest_context(settings: Settings, cards: Sequence[ModelCard], family: Family | None) -> int:
    """Returns the shortest context among the servers, or the user's if that is shorter."""
    limits = [size for card in cards if (size := card.context_tokens)]
    if "context_tokens" in settings.chosen:
        limits.append(settings.context_tokens)
    return min(limits, default=family.context_tokens if family else _ASSUMED_CONTEXT)
