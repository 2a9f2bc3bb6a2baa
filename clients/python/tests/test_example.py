"""The example agent under the official Python clients, and the guide's snippets."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import mcp
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import GetExtendedAgentCardRequest, TaskState
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from mcp.client.streamable_http import streamable_http_client
from stage import ROOT, http, post
from test_a2a import card, message

from agentpdp.mcp import PROBLEM_KEY

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def example(stage):
    with stage.example(os.environ.get("EXAMPLE_PYTHON", sys.executable)) as url:
        yield url


async def test_a2a_client_gets_its_own_card_and_a_result(stage, example):
    async with httpx.AsyncClient(headers=stage.bearer(scope="post:read"), timeout=30) as connection:
        client = await create_client(example, ClientConfig(httpx_client=connection, streaming=False))
        (answer,) = [answer async for answer in client.send_message(message(None))]
        extended = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
    assert [skill.id for skill in extended.skills] == ["read_post"]
    assert answer.task.status.state == TaskState.TASK_STATE_COMPLETED
    assert answer.task.artifacts[0].parts[0].text == "Draft"


async def test_mcp_client_succeeds_once_after_approval(stage, example):
    async with (
        httpx2.AsyncClient(headers=stage.bearer(), timeout=30) as connection,
        mcp.Client(streamable_http_client(f"{example}/mcp", http_client=connection)) as client,
    ):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["read_post", "edit_post", "publish_post"]
        refused = await client.call_tool("publish_post", {"postId": "p2"})
        stage.resolve(refused.meta[PROBLEM_KEY]["approvalToken"])
        assert (await client.call_tool("publish_post", {"postId": "p2"})).content[0].text == "Published p2."
        assert (await client.call_tool("publish_post", {"postId": "p2"})).is_error


def test_signed_card_verifies_until_it_is_changed(stage, example, tmp_path):
    def tool(*arguments):
        command = [sys.executable, Path(__file__).with_name("card.py"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    public = stage.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    (tmp_path / "public").write_bytes(public)
    (tmp_path / "key").write_bytes(stage.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    (tmp_path / "card").write_bytes(httpx.get(f"{example}/.well-known/agent-card.json").content)
    signed = tool("sign", "card", "key").stdout
    (tmp_path / "signed").write_text(signed)
    (tmp_path / "changed").write_text(signed.replace("post:read", "post:all"))
    assert [tool("verify", name, "public").returncode for name in ("signed", "changed")] == [0, 1]


async def test_guide_runs(stage, monkeypatch, capsys):
    for name, value in stage.env.items():
        monkeypatch.setenv(name, value)
    source = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    names = {"card": card("read_post"), "posts": {"p1": post()}}
    exec(source, names)
    assert f"# {capsys.readouterr().out}" in source
    async with http(names["api"], stage.bearer()) as client:
        assert (await client.get("/posts/p1")).json() == post()
    async with http(names["agent"], stage.bearer()) as connection:
        client = await create_client("http://agent.example.com", ClientConfig(httpx_client=connection))
        assert [a.message.parts[0].text async for a in client.send_message(message("read_post"))] == ["Draft"]
    async with http(names["server"], {}) as client:
        assert (await client.get("/.well-known/oauth-protected-resource/mcp")).json()["scopes_supported"] == [
            "post:read"
        ]
