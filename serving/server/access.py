"""Who may call the server: those who have its key, and no other site's page."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from aiohttp import web
from aiohttp.typedefs import Handler

from serving.addresses import host_of, is_loopback
from serving.server.options import ServerOptions
from serving.server.receiving import json_body

_REFUSAL = "This server wants its key: send Authorization: Bearer KEY"
_OPEN_ROUTES = {"/", "/static/{name}", "/session", "/health", "/openapi.json"}
_OPEN_SERVICE = "/grpc.health.v1.Health/"
_SESSION_SECONDS = 30 * 24 * 3600
_MAX_SESSIONS = 1000  # Beyond this, the oldest browser has to give the key again.


def guard(app: web.Application, options: ServerOptions) -> None:
    """Puts every route of `app`, also those added later, behind this module's checks."""

    @web.middleware
    async def refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
        has_key = options.key and _bears(request.headers.get("Authorization", ""), options.key)
        # A site can point its own name at 127.0.0.1, and its page would then count as ours.
        named = host_of(request.headers.get("Host", "localhost"))
        is_ours = is_loopback(named) or named.endswith(
            ".localhost"
        )  # Browsers never look these up.
        if is_loopback(options.host) and not is_ours and not has_key:
            raise web.HTTPForbidden(text="Call this server as localhost, or serve with --host")
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            raise web.HTTPForbidden(text="Another site's page may not send anything to this server")
        return await handler(request)

    app.middlewares.append(refuse_other_sites)
    if options.key:
        sessions = _Sessions(options.key)
        app.middlewares.append(sessions.require_key)
        app.add_routes([web.post("/session", sessions.open), web.delete("/session", sessions.end)])


class _Sessions:
    """A browser trades the key for a cookie, since a video element cannot send a header.

    Each cookie is a random token that only this process knows, so locking the page revokes it.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._expiry: dict[str, float] = {}
        # Servers on one host share cookies, whatever their ports, so each key has its own name.
        self._cookie = (
            f"cutline-{hmac.new(key.encode(), b'cutline page', 'sha256').hexdigest()[:8]}"
        )

    @web.middleware
    async def require_key(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        if (
            (resource and resource.canonical in _OPEN_ROUTES)
            or _bears(request.headers.get("Authorization", ""), self._key)
            or time.time() < self._expiry.get(request.cookies.get(self._cookie, ""), 0)
        ):
            return await handler(request)
        return _unauthorized(_REFUSAL)

    async def open(self, request: web.Request) -> web.Response:
        if not _same(str((await json_body(request)).get("key")).strip(), self._key):
            return _unauthorized("That is not this server's key.")
        self._expiry.pop(request.cookies.get(self._cookie, ""), None)
        response, token = web.json_response({}), secrets.token_urlsafe()
        self._expiry[token] = time.time() + _SESSION_SECONDS
        if len(self._expiry) > _MAX_SESSIONS:
            del self._expiry[next(iter(self._expiry))]
        response.set_cookie(
            self._cookie,
            token,
            max_age=_SESSION_SECONDS,
            httponly=True,
            samesite="Strict",
            secure=request.secure,
        )
        return response

    async def end(self, request: web.Request) -> web.Response:
        self._expiry.pop(request.cookies.get(self._cookie, ""), None)
        response = web.json_response({})
        response.del_cookie(self._cookie)
        return response


class KeyInterceptor(grpc.aio.ServerInterceptor):
    """Refuses gRPC calls without the key. Health checks need none."""

    def __init__(self, key: str) -> None:
        self._key = key

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], details: Any
    ) -> Any:
        given = dict(details.invocation_metadata).get("authorization", "")
        if details.method.startswith(_OPEN_SERVICE) or _bears(given, self._key):
            return await continuation(details)
        return grpc.unary_unary_rpc_method_handler(_unauthenticated)


def _is_cross_site(request: web.Request) -> bool:
    """Any page may post a form to any address. Browsers say where it came from; programs do not."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


async def _unauthenticated(_: bytes, context: Any) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, _REFUSAL)


def _unauthorized(message: str) -> web.Response:
    return web.json_response({"error": message}, status=401, headers={"WWW-Authenticate": "Bearer"})


def _bears(authorization: str, key: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and _same(given.strip(), key)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
