"""The dashboard's server. It can move a robot, so it is on loopback alone, behind a token, and checks who is asking."""

import asyncio
import hmac
import math
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from critter.launch.desk.orders import AnyOrder, Order, Show
from critter.robot.errors import CritterError

BROWSERS = 32
_ORDER_BYTES = 1 << 15
_ORDERS_A_SECOND = 1000
_LOOPBACK = "127.0.0.1", "localhost", "::1"
_FAST_SECONDS, _SLOW_SECONDS, _POLL_SECONDS = 0.05, 0.2, 0.005
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGE = Path(__file__).parent / "page"
_ORDERS = msgspec.json.Decoder(AnyOrder)


class Seat(Protocol):
    """One browser's view of a run."""

    def hello(self) -> dict[str, Any]: ...
    def state(self, show: Show, slow: bool) -> dict[str, Any]: ...
    def pictures(self) -> dict[str, tuple[float, bytes]]: ...
    def obey(self, order: Order) -> str: ...
    def leave(self) -> None: ...


class Server:
    """A browser is sent more only once it has drawn the last, so a stalled one costs nothing."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise CritterError(f"The dashboard cannot listen on 127.0.0.1:{port}: {error.strerror}.") from None
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self._token}/"
        self.browsers: set[web.WebSocketResponse] = set()

    async def start(self, seat: Callable[[], Seat]) -> None:
        self._seat = seat
        app = web.Application(middlewares=[self._guard], client_max_size=_ORDER_BYTES)
        app.router.add_get(f"/{self._token}/", self._index)
        app.router.add_get(f"/{self._token}/socket", self._converse)
        app.router.add_static(f"/{self._token}/", _PAGE)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket.dup()).start()

    async def stop(self) -> None:
        """It can be started again, at the same address."""
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(browser.close() for browser in list(self.browsers))), 0.3)
        await self._runner.cleanup()

    def close(self) -> None:
        self._socket.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Any port will do in Host, so that an SSH tunnel works. Any other name is a page that is posing as ours."""
        host = request.headers.get("Host", "")
        name = (host.rpartition(":")[0] if host[-1:].isdigit() and ":" in host else host).strip("[]")
        if name not in _LOOPBACK or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The dashboard answers only its own page, at 127.0.0.1 or localhost.")
        if not hmac.compare_digest(f"{request.raw_path}/".split("/")[1].encode(errors="replace"), self._token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that the run printed. It has a token in it.")
        response = await handler(request)
        if not response.prepared:
            response.headers.update(_HEADERS)
        return response

    async def _index(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def _converse(self, request: web.Request) -> web.WebSocketResponse:
        if len(self.browsers) >= BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{BROWSERS} browsers are open already.")
        browser = web.WebSocketResponse(max_msg_size=_ORDER_BYTES, compress=False, heartbeat=20, timeout=0.2)
        await browser.prepare(request)
        seat, shows, refusals = self._seat(), asyncio.Queue[Show](1), list[str]()
        self.browsers.add(browser)
        feeder = asyncio.create_task(_feed(browser, seat, shows, refusals))
        second, count = 0, 0
        try:
            async for message in browser:
                second, count = (now := int(time.monotonic())), count + 1 if now == second else 0
                if message.type != WSMsgType.TEXT or count > _ORDERS_A_SECOND:
                    break
                try:
                    order = _ORDERS.decode(message.data)
                except (ValueError, RecursionError) as error:
                    refusals[:] = [f"That is not an order: {error}."]
                    continue
                if isinstance(order, Show):
                    with suppress(asyncio.QueueFull):
                        shows.put_nowait(order)
                elif refusal := seat.obey(order):
                    refusals[:] = [refusal]
        finally:
            seat.leave()
            self.browsers.discard(browser)
            feeder.cancel()
        return browser


async def _feed(browser: web.WebSocketResponse, seat: Seat, shows: asyncio.Queue[Show], refusals: list[str]) -> None:
    """For each `Show`: the pictures that are new, as soon as there are any, and then one text that ends the batch."""
    sent: dict[str, float] = {}
    fast = slow = -math.inf
    with suppress(ConnectionError):
        await browser.send_str(msgspec.json.encode({"hello": seat.hello()}).decode())
        while show := await shows.get():
            while (now := time.monotonic()) < fast + _FAST_SECONDS and not _new(seat, sent):
                await asyncio.sleep(_POLL_SECONDS)
            state: dict[str, Any] = {}
            if now >= fast + _FAST_SECONDS:
                try:
                    state = seat.state(show, now >= slow + _SLOW_SECONDS)
                except CritterError as error:
                    refusals[:] = [str(error)]
                fast, slow = now, now if now >= slow + _SLOW_SECONDS else slow
            for name, (t, data) in _new(seat, sent).items():
                sent[name] = t
                await browser.send_bytes(msgspec.json.encode([name, t]) + b"\n" + data)
            state |= {"refusal": refusals.pop()} if refusals else {}
            await browser.send_str(msgspec.json.encode(state).decode())


def _new(seat: Seat, sent: dict[str, float]) -> dict[str, tuple[float, bytes]]:
    return {name: picture for name, picture in seat.pictures().items() if sent.get(name) != picture[0]}
