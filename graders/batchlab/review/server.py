"""The review's HTTP server. No handler awaits while it writes, so decisions never interleave."""

import os
import socket
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from batchlab.marks.queue import Item
from batchlab.review import evidence, screens
from batchlab.review.folder import MarksFolder, version
from batchlab_reference.errors import InputError

HOST = "127.0.0.1"
MAX_FORM_BYTES = 64 * 1024

_FOLDER = web.AppKey("folder", MarksFolder)
_HOSTS = web.AppKey("hosts", set[str])
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def serve(folder: MarksFolder, port: int, on_ready: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = f"{port} cannot be used ({os.strerror(error.errno or 0)}). Choose another."
        raise InputError("--port", cause) from None
    port = listener.getsockname()[1]
    app = web.Application(middlewares=[_guard], client_max_size=MAX_FORM_BYTES)
    app[_FOLDER] = folder
    app[_HOSTS] = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
    app.router.add_get("/", _first)
    app.router.add_get("/all", _everything)
    app.router.add_get("/marks/{student}/{key}", _show)
    app.router.add_post("/marks/{student}/{key}", _decide)
    app.router.add_get("/code.css", _code_style)
    app.router.add_static("/static", Path(__file__).parent / "static")
    app.on_response_prepare.append(_add_headers)
    web.run_app(app, sock=listener, print=lambda _: on_ready(f"http://{HOST}:{port}/"))


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any page in the same browser can send requests here, or give our address its own name."""
    host = request.headers.get("Host", "").lower()
    own = f"http://{host}"
    origin = request.headers.get("Origin", own if request.method in ("GET", "HEAD") else None)
    site = request.headers.get("Sec-Fetch-Site", "none")
    if host not in request.app[_HOSTS] or origin != own or site not in ("none", "same-origin"):
        raise web.HTTPForbidden(text="Only the review's own page may ask. Type its address.")
    try:
        return await handler(request)
    except InputError as error:
        return _page(screens.problem(str(error)), 409)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _first(request: web.Request) -> web.Response:
    raise web.HTTPSeeOther(screens.next_waiting(_folder(request), 0))


async def _everything(request: web.Request) -> web.Response:
    return _page(screens.everything(_folder(request)))


async def _show(request: web.Request) -> web.Response:
    return _page(screens.doubt(*_item(request), request.query))


async def _decide(request: web.Request) -> web.Response:
    form = {key: value for key, value in (await request.post()).items() if isinstance(value, str)}
    folder, item = _item(request)
    place = screens.place_of(folder, item)
    try:
        if form.get("version") != version(item):
            raise screens.Refused("This was graded again since you opened it. Look at it afresh.")
        folder.decide(item, *screens.chosen(item, form))
    except (screens.Refused, InputError) as refusal:
        return _page(screens.doubt(folder, item, form, str(refusal)), 422)
    # A step from outside the queue stays in view, since the queue has no next one for it.
    onward = screens.link(item) if place is None else screens.next_waiting(folder, place)
    raise web.HTTPSeeOther(onward)


async def _code_style(_: web.Request) -> web.Response:
    return web.Response(text=evidence.stylesheet(), content_type="text/css")


def _folder(request: web.Request) -> MarksFolder:
    (folder := request.app[_FOLDER]).refresh()
    return folder


def _item(request: web.Request) -> tuple[MarksFolder, Item]:
    folder = _folder(request)
    if not (item := folder.item(**request.match_info)):
        page = screens.problem("This is not among the marks any more.")
        raise web.HTTPNotFound(text=page, content_type="text/html")
    return folder, item


def _page(html: str, status: int = 200) -> web.Response:
    return web.Response(text=html, status=status, content_type="text/html")
