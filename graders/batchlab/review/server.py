"""The review's HTTP server. No handler awaits while it writes, so decisions never interleave.

Every address starts with a secret. It is kept in no cookie, because a browser sends the cookies of
127.0.0.1 to every port there, whoever listens on it.
"""

import os
import secrets
import socket
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from batchlab.marks.queue import Item
from batchlab.review import evidence, forms, screens
from batchlab.review.folder import Choice, MarksFolder, Refused, Saved
from batchlab.review.screens import Screen
from batchlab_reference.errors import InputError

HOST = "127.0.0.1"
MAX_FORM_BYTES = 64 * 1024

_FOLDER = web.AppKey("folder", MarksFolder)
_HOSTS = web.AppKey("hosts", set[str])
_ROOT = web.AppKey("root", str)
_SAVED = web.AppKey("saved", dict[str, Saved])
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Another port is another origin. With `no-referrer`, our own forms would have no Origin.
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
    app[_FOLDER], app[_SAVED] = folder, {}
    app[_ROOT] = root = f"/{secrets.token_hex(16)}/"
    app[_HOSTS] = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
    app.router.add_get(root, _first)
    app.router.add_get(root + "all", _everything)
    app.router.add_get(root + "marks/{student}/{key}", _show)
    app.router.add_post(root + "marks/{student}/{key}", _decide)
    app.router.add_get(root + "marks/{student}/{key}/alike", _show_together)
    app.router.add_post(root + "marks/{student}/{key}/alike", _accept_together)
    app.router.add_post(root + "undo/{saved}", _undo)
    app.router.add_get(root + "code.css", _code_style)
    app.router.add_static(root + "static", Path(__file__).parent / "static")
    app.on_response_prepare.append(_add_headers)
    web.run_app(app, sock=listener, print=lambda _: on_ready(f"http://{HOST}:{port}{root}"))


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any page in the same browser can send requests here, or give our address its own name."""
    host = request.headers.get("Host", "").lower()
    own = f"http://{host}"
    origin = request.headers.get("Origin", own if request.method in ("GET", "HEAD") else None)
    site = request.headers.get("Sec-Fetch-Site", "none")
    if host not in request.app[_HOSTS] or origin != own or site not in ("none", "same-origin"):
        raise web.HTTPForbidden(text="Only the review's own page may ask. Type its address.")
    root = request.app[_ROOT]
    if not secrets.compare_digest(ascii(request.raw_path[: len(root)]), ascii(root)):
        cause = "Open the whole address that `batchlab review` printed. Each run prints a new one."
        raise web.HTTPForbidden(text=cause)
    try:
        return await handler(request)
    except (InputError, Refused) as error:
        return _html(screens.problem(str(error)).render(root=root), 409)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _first(request: web.Request) -> web.Response:
    raise _redirect(request, screens.next_waiting(_folder(request), 0))


async def _everything(request: web.Request) -> web.Response:
    return _page(request, screens.everything(_folder(request)))


async def _show(request: web.Request) -> web.Response:
    return _page(request, screens.doubt(_folder(request), _item(request), request.query))


async def _show_together(request: web.Request) -> web.Response:
    return _page(request, screens.together(_folder(request), _item(request)))


async def _decide(request: web.Request) -> web.Response:
    form, folder = await _form(request), _folder(request)
    choose = partial(forms.picked, folder) if "choice" in form else forms.chosen
    try:
        raise _save(request, lambda item: [choose(item, form)])
    except (Refused, InputError) as refusal:
        return _page(request, screens.doubt(folder, _item(request), form), str(refusal))


async def _accept_together(request: web.Request) -> web.Response:
    form, folder = await _form(request), _folder(request)
    try:
        raise _save(request, lambda item: forms.ticked(folder, item.key, form))
    except (Refused, InputError) as refusal:
        return _page(request, screens.together(folder, _item(request)), str(refusal))


def _save(request: web.Request, choose: Callable[[Item], Sequence[Choice]]) -> web.HTTPSeeOther:
    """The form is checked under the lock, since another review may be open on the same marks."""
    with (folder := request.app[_FOLDER]).locked():
        place = screens.place_of(folder, item := _item(request))
        request.app[_SAVED][name := secrets.token_hex(4)] = folder.save(choose(item))
    # A step from outside the queue stays in view, since the queue has no next one for it.
    onward = screens.link(item) if place is None else screens.next_waiting(folder, place)
    return _redirect(request, f"{onward}?saved={name}")


async def _undo(request: web.Request) -> web.Response:
    if not (saved := request.app[_SAVED].get(name := request.match_info["saved"])):
        raise Refused("This has been undone already.")
    with (folder := request.app[_FOLDER]).locked():
        folder.undo(saved)
    del request.app[_SAVED][name]
    raise _redirect(request, f"{screens.link(saved.choices[0].item)}?undone")


async def _code_style(_: web.Request) -> web.Response:
    return web.Response(text=evidence.stylesheet(), content_type="text/css")


async def _form(request: web.Request) -> dict[str, str]:
    return {key: value for key, value in (await request.post()).items() if isinstance(value, str)}


def _folder(request: web.Request) -> MarksFolder:
    (folder := request.app[_FOLDER]).refresh()
    return folder


def _item(request: web.Request) -> Item:
    if not (item := request.app[_FOLDER].item(**request.match_info)):
        raise Refused("This is not among the marks any more. Another upload may have been chosen.")
    return item


def _redirect(request: web.Request, link: str) -> web.HTTPSeeOther:
    return web.HTTPSeeOther(request.app[_ROOT] + link)


def _page(request: web.Request, screen: Screen, refusal: str = "") -> web.Response:
    app, query = request.app, request.query
    saved = app[_SAVED].get(query.get("saved", ""))
    html = screen.render(
        root=app[_ROOT], folder=app[_FOLDER], query=query, saved=saved, refusal=refusal
    )
    return _html(html, 422 if refusal else 200)


def _html(text: str, status: int) -> web.Response:
    return web.Response(text=text, status=status, content_type="text/html")
