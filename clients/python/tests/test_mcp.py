from itertools import count
from typing import Annotated

import pytest
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field
from stage import ISSUER, http

from agentpdp import Outcome, Subject, current_call
from agentpdp.mcp import PROBLEM_KEY, Tools

pytestmark = pytest.mark.anyio


@pytest.fixture
def server():
    return MCPServer("refunds", log_level="WARNING")


@pytest.fixture
async def served(stage, pdp, server):
    ran, decisions = [], []
    tools = Tools(pdp, server, on_decision=decisions.append)

    @tools.tool("refund.create")
    def refund(amount: float, rush: bool = False):
        ran.append(amount)
        current_call().costs["budget"] = amount + 5

    @tools.tool("refund.create")
    def rushed(amount: float, rush: bool = True):
        ran.append(amount)

    @server.tool()
    def forgotten():
        ran.append("forgotten")

    app = tools.app("http://agent.example.com/mcp", [ISSUER], stateless_http=True, json_response=True)

    async def rpc(method, **params):
        async with http(app, stage.bearer("mia", "support") | {"accept": "application/json, text/event-stream"}) as c:
            return (await c.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).json()

    async with server.session_manager.run():
        yield rpc, ran, decisions, tools


@pytest.mark.parametrize(("name", "more"), [("refund", {"rush": "yes"}), ("refund", {"rush": 1}), ("rushed", {})])
async def test_rule_sees_what_the_sdk_coerces_or_fills_in(served, name, more):
    rpc, ran, *_ = served
    answer = await rpc("tools/call", name=name, arguments={"amount": 1, **more})
    assert (answer["result"]["_meta"][PROBLEM_KEY]["reasons"][0]["rule"], ran) == ("no-rush", [])


async def test_number_that_would_be_rounded_is_refused(served):
    rpc, ran, *_ = served
    answer = await rpc("tools/call", name="refund", arguments={"amount": 1, "order": 2**53 + 1})
    assert (answer["result"]["_meta"][PROBLEM_KEY]["status"], ran) == (422, [])


async def test_unguarded_tool_is_neither_listed_nor_run(served):
    rpc, ran, *_ = served
    assert [tool["name"] for tool in (await rpc("tools/list"))["result"]["tools"]] == ["refund", "rushed"]
    assert "error" in await rpc("tools/call", name="forgotten")
    assert ran == []


async def test_grant_is_observed_and_its_cost_reported(served, pdp):
    rpc, ran, decisions, tools = served
    await rpc("tools/call", name="refund", arguments={"amount": 10})
    await tools.drain()
    assert (ran, [d.outcome for d in decisions]) == ([10], [Outcome.GRANTED])
    mia = Subject(id="mia", tenant="acme", roles=["support"])
    assert (await pdp.decide("refund.create", subject=mia, arguments={"amount": 1})).limits[0].remaining == 984


class Options(BaseModel):
    dry_run: bool = Field(False, validation_alias="dryRun")
    note: str | None = None


async def test_decision_is_on_all_that_the_function_gets_and_no_more(served):
    rpc, ran, _, tools = served
    serial = count(1)

    @tools.tool("refund.create")
    def detailed(amount: float, options: list[Options], number: Annotated[int, Field(default_factory=serial.__next__)]):
        ran.append((number, current_call().arguments))

    await rpc("tools/call", name="detailed", arguments={"amount": 1, "options": '[{"dryRun": "no"}]', "preview": True})
    assert ran == [(1, {"amount": 1, "options": [{"dryRun": False}], "number": 1})]


async def test_rule_sees_an_argument_under_the_name_in_the_tools_schema(served):
    rpc, ran, _, tools = served

    @tools.tool("refund.create")
    def aliased(amount: float, hurry: Annotated[bool, Field(validation_alias="rush")] = False):
        ran.append(hurry)

    await rpc("tools/call", name="aliased", arguments={"amount": 1, "rush": "yes"})
    await rpc("tools/call", name="aliased", arguments={"amount": 1, "rush": "no"})
    assert ran == [False]


async def test_grant_runs_no_function_but_the_guarded_one(served, server):
    rpc, ran, _, tools = served
    with pytest.raises(ValueError, match="already has"):
        tools.tool("refund.create", name="forgotten")(lambda: None)

    @tools.tool("refund.create")
    async def outer(amount: float):
        await server.call_tool("rushed", {"amount": 500})

    assert (await rpc("tools/call", name="outer", arguments={"amount": 1}))["result"]["isError"]

    server.remove_tool("refund")

    @server.tool()
    def refund(amount: float, rush: bool = True):
        ran.append(amount)

    assert "error" in await rpc("tools/call", name="refund", arguments={"amount": 1})
    assert "refund" not in [tool["name"] for tool in (await rpc("tools/list"))["result"]["tools"]]
    assert ran == []
