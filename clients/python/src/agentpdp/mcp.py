"""Tool-list filtering and a tool guard for the official MCP SDK. Needs the `mcp` extra."""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeVar
from urllib.parse import urlsplit

from mcp.server import MethodMiddleware
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.tools import Tool
from mcp.shared.exceptions import MCPError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST, CallToolResult, ListToolsResult, TextContent
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .client import AsyncClient
from .gate import MAX_BODY_BYTES, Gate, caller_of, problem_response
from .guard import Caller, Guard, Loader, Protection, checked
from .refusal import RefusedError, refusing
from .tool_arguments import Reading, require_grant

F = TypeVar("F", bound=Callable[..., Any])

PROBLEM_KEY: Final = "io.github.agentpdp/problem"
"""Where the `_meta` of a refused call's result has the refusal, as Problem Details."""


class Tools(Guard, MethodMiddleware):
    """Guards every tool of a server. One that is not added through `tool` is neither listed nor run."""

    def __init__(self, client: AsyncClient, server: MCPServer[Any], **options: Any) -> None:
        """Add any middleware that rewrites calls first: this one must see what the tool will."""
        super().__init__(client, **options)
        # The SDK has no public way to reach a tool that it has registered.
        self._server, self._registry = server, server._tool_manager
        self._protections: dict[str, Protection] = {}
        self._tools: dict[str, Tool] = {}
        server.middleware.append(self)

    def tool(
        self,
        permission: str,
        *,
        load: Loader | None = None,
        restricted: bool = False,
        advertise: bool | None = None,
        **options: Any,
    ) -> Callable[[F], F]:
        """Takes the place of `@server.tool()`, and passes it the other options."""
        protection = Protection(permission, load, restricted, advertise)

        def add(function: F) -> F:
            # The SDK would keep the earlier tool, which would then run under this one's permission.
            if self._registry.get_tool(name := options.get("name") or function.__name__):
                raise ValueError(f"the server already has a tool {name}; use this decorator in place of the server's")
            tool = self._registry.add_tool(function, **options)
            require_grant(tool)
            self._protections[tool.name], self._tools[tool.name] = protection, tool
            return function

        return add

    def app(self, url: str, issuers: Sequence[str], **options: Any) -> Starlette:
        """Returns the server's streamable HTTP app for its public `url`, with protected-resource metadata.

        The options are those of `MCPServer.streamable_http_app`. It is stateless unless they say otherwise: a session
        is not bound to its caller, so anyone with a valid token and its id could listen to it.
        """
        parts = urlsplit(url)
        if not parts.hostname or not issuers or isinstance(issuers, str):
            raise ValueError("give the server's URL, such as https://posts.example.com/mcp, and a list of issuers")
        path, well_known = parts.path or "/", "/.well-known/oauth-protected-resource" + parts.path.rstrip("/")
        options = {"host": parts.hostname, "stateless_http": True, **options}
        app = self._server.streamable_http_app(streamable_http_path=path, **options)
        route = next(route for route in app.routes if isinstance(route, Route) and route.path == path)
        limit = options.get("max_request_body_size", MAX_BODY_BYTES)
        route.app = Gate(route.app, self, self._peek, limit, f"{parts.scheme}://{parts.netloc}{well_known}")

        async def metadata(_: Request) -> Response:
            try:
                scopes = await self._public_scopes()
            except RefusedError as refused:
                return problem_response(refused)
            document = {
                "resource": url,
                "authorization_servers": list(issuers),
                "scopes_supported": scopes,
                "bearer_methods_supported": ["header"],
            }
            return JSONResponse(document, headers={"Access-Control-Allow-Origin": "*"})

        app.routes.append(Route(well_known, metadata))
        return app

    async def on_list_tools(self, ctx: ServerRequestContext[Any], params: Any, call_next: Any) -> ListToolsResult:
        try:
            possible = await self._open_to(_caller(ctx), self._protections)
        except RefusedError as refused:
            raise MCPError(code=INVALID_REQUEST, message=str(refused), data=refused.problem()) from None
        shown = {n for n, p in self._protections.items() if (n in possible if p.advertise is None else p.advertise)}
        result: ListToolsResult = await call_next(ctx, params)
        tools = [tool for tool in result.tools if tool.name in shown and self._guards(tool.name)]
        return result.model_copy(update={"tools": tools, "cache_scope": "private"})

    async def on_call_tool(self, ctx: ServerRequestContext[Any], params: Any, call_next: Any) -> Any:
        if not self._guards(params.name):
            raise MCPError(code=INVALID_PARAMS, message="There is no such tool.")
        caller, protection, tool = _caller(ctx), self._protections[params.name], self._tools[params.name]
        try:
            sent = checked(params.arguments or {})
            await self.precheck(caller, protection.permission, sent)
            reading = Reading(tool, sent)
            call = await self._authorize(caller, protection, reading.arguments, {"tool": params.name})
        except RefusedError as refused:
            text = TextContent(type="text", text=str(refused))
            # Clients check structured content against the tool's output schema, even in an error.
            return CallToolResult(is_error=True, content=[text], _meta={PROBLEM_KEY: refused.problem()})
        with self._running(call), reading.granted():
            result = await call_next(ctx, params)
            if isinstance(result, CallToolResult) and result.is_error:
                call.succeeded = False
            return result

    def _guards(self, name: str) -> bool:
        """Whether the server's tool of that name is still the one that was guarded."""
        return name in self._tools and self._registry.get_tool(name) is self._tools[name]

    def _peek(self, body: Any) -> tuple[str, dict[str, Any]]:
        params = body["params"] if body["method"] == "tools/call" else {}
        return self._protections[params["name"]].permission, checked(params.get("arguments") or {})

    async def _public_scopes(self) -> list[str]:
        public = {p.permission for p in self._protections.values() if not p.restricted}
        with refusing():
            listing = await self._client.list_permissions(sorted(public))
        return sorted({p.scope for p in listing.permissions if p.name in public})


def _caller(ctx: ServerRequestContext[Any]) -> Caller:
    return caller_of(ctx.request) if isinstance(ctx.request, Request) else Caller("")
