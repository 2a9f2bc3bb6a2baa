"""Runs the Python client for the Go tests. driver_test.go describes the lines that it reads and writes."""

import asyncio
import json
import sys
import warnings
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

Object = dict[str, Any]

warnings.simplefilter("ignore")  # The parts of MCP that 2026-07-28 deprecates are used on purpose.
connections: dict[int, "Connection"] = {}
running: dict[int, asyncio.Task[None]] = {}


def write(**line: Any) -> None:
    def plain(model: BaseModel) -> Object:
        return model.model_dump(mode="json", by_alias=True, exclude_unset=True)

    print(json.dumps(line, default=plain), flush=True)


class Connection:
    """A client whose contexts are entered and left by one task, as its library requires."""

    client: Client

    def __init__(self, number: int, settings: Object) -> None:
        self.number, self.settings = number, settings
        self.closing = asyncio.Event()
        self.listeners: list[asyncio.Task[None]] = []

    def report(self, method: str, params: Any) -> None:
        write(connection=self.number, method=method, params=params)

    async def elicit(self, _: Any, params: Any) -> types.ElicitResult:
        self.report("elicitation/create", params)
        return types.ElicitResult.model_validate(self.settings["answers"]["elicitation/create"])

    async def sample(self, _: Any, params: Any) -> types.CreateMessageResult:
        self.report("sampling/createMessage", params)
        return types.CreateMessageResult.model_validate(self.settings["answers"]["sampling/createMessage"])

    async def notice(self, message: Any) -> None:
        if not isinstance(message, Exception) and message.method != "notifications/progress":
            self.report(message.method, message.params)

    async def progress(self, progress: float, total: float | None, _: str | None) -> None:
        self.report("notifications/progress", {"progress": progress, "total": total})

    async def hold(self, ready: asyncio.Event) -> None:
        async with AsyncExitStack() as stack:
            server: Any
            if url := self.settings["url"]:
                headers = {"Authorization": f"Bearer {token}"} if (token := self.settings["token"]) else {}
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False))
                server = streamable_http_client(url, http_client=http)
            else:
                program, *args = self.settings["command"]
                server = StdioServerParameters(command=program, args=args)
            mode = "auto" if self.settings["modern"] else "legacy"
            self.client = await stack.enter_async_context(
                Client(server, mode=mode, elicitation_callback=self.elicit, sampling_callback=self.sample, message_handler=self.notice)
            )
            if self.settings["modern"] and self.client.protocol_version != "2026-07-28":
                raise RuntimeError(f"the server chose {self.client.protocol_version}")
            ready.set()
            await self.closing.wait()

    async def listen(self, wanted: Object, ready: asyncio.Event) -> None:
        async with self.client.listen(
            tools_list_changed=wanted.get("toolsListChanged", False),
            resources_list_changed=wanted.get("resourcesListChanged", False),
            resource_subscriptions=wanted.get("resourceSubscriptions", ()),
        ) as subscription:
            ready.set()
            async for _ in subscription:  # Each event also reaches notice, which reports it.
                pass

    async def perform(self, method: str, params: Object, progress: bool) -> Any:
        ready = asyncio.Event()
        match method:
            case "connect":
                self.holder = await started(self.hold(ready), ready)
                return {"instructions": self.client.instructions, "capabilities": self.client.server_capabilities}
            case "close":
                for listener in self.listeners:
                    listener.cancel()
                self.closing.set()
                await self.holder
            case "cancel":
                running[params["id"]].cancel()
            case "listen" if self.settings["modern"]:
                self.listeners.append(await started(self.listen(params, ready), ready))
            case "listen":
                for uri in params.get("resourceSubscriptions", ()):
                    await self.client.subscribe_resource(uri)
            case "tools/list":
                return await self.client.list_tools()
            case "tools/call":
                callback = self.progress if progress else None
                return await self.client.call_tool(params["name"], params["arguments"], progress_callback=callback, meta=params.get("_meta"))
            case "resources/list":
                return await self.client.list_resources()
            case "resources/templates/list":
                return await self.client.list_resource_templates()
            case "resources/read":
                return await self.client.read_resource(params["uri"])
            case "prompts/list":
                return await self.client.list_prompts()
            case "prompts/get":
                return await self.client.get_prompt(params["name"], params.get("arguments"))
            case "completion/complete":
                kind = types.PromptReference if params["ref"]["type"] == "ref/prompt" else types.ResourceTemplateReference
                return await self.client.complete(kind.model_validate(params["ref"]), params["argument"])
            case _:
                raise ValueError(f"unknown method {method}")
        return {}


async def started(work: Any, ready: asyncio.Event) -> asyncio.Task[None]:
    """Returns work's task once it has set ready, or raises what stopped it."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: ready.set())
    await ready.wait()
    if task.done():
        task.result()
    return task


async def answer(command: Object) -> None:
    number, method = command["connection"], command["method"]
    if method == "connect":
        connections[number] = Connection(number, command["params"])
    try:
        write(id=command["id"], result=await connections[number].perform(method, command["params"], command["progress"]))
    except (Exception, asyncio.CancelledError) as error:
        write(id=command["id"], error=repr(error))


async def main() -> None:
    while line := await asyncio.to_thread(sys.stdin.readline):
        command = json.loads(line)
        running[command["id"]] = asyncio.create_task(answer(command))


asyncio.run(main())
