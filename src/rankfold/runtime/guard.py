"""Keeps web pages away from a server on loopback, which any page in the user's browser can call."""

import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Any port, since an SSH tunnel may end on another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def is_local(host: str, origin: str | None) -> bool:
    """A foreign Host is a name that was pointed at loopback. A foreign Origin is another site."""
    return bool(_LOOPBACK.fullmatch(host)) and origin in (None, f"http://{host}")


def local_only(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if not is_local(headers.get("host", ""), headers.get("origin")):
                if scope["type"] == "websocket":
                    return await send({"type": "websocket.close"})  # answered with 403
                refusal = PlainTextResponse("Open this server as 127.0.0.1 or localhost.", 403)
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
