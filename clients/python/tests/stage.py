"""A real PDP on the example agents' policy, with a token issuer, for the tests and the benchmark."""

import hashlib
import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import ec

ROOT = Path(__file__).parents[3]
ISSUER, AUDIENCE = "https://login.example.com", "https://posts.example.com"
KEY, APPROVER_KEY = "the-key-of-the-agent-in-these-tests", "the-key-of-dana-in-these-tests"
SCOPES = "post:read post:update post:publish refund:create"
MORE_RULES = """
  - {id: budget, effect: limit, permissions: [refund.create], max: 1000, cost: arguments.amount, per: [subject],
     window: 24h}
  - {id: no-rush, effect: deny, permissions: [refund.create], when: "has(arguments.rush) && arguments.rush == true"}
"""


class Stage:
    def __init__(self, folder):
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self.binary = os.environ.get("PDP_BINARY") or folder / "pdp"
        if "PDP_BINARY" not in os.environ:
            subprocess.run(["go", "build", "-o", self.binary, "./cmd/pdp"], cwd=ROOT, check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            listen = f"127.0.0.1:{free.getsockname()[1]}"
        self.url = f"http://{listen}"
        self.env = {"PDP_URL": self.url, "PDP_KEY": KEY, "ISSUER": ISSUER, "PORT": "0"}
        jwk = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True) | {"kid": "k", "alg": "ES256"}
        agent, dana = (hashlib.sha256(key.encode()).hexdigest() for key in (KEY, APPROVER_KEY))
        keys = [
            {"name": "agent", "sha256": agent, "can": ["decide", "assert"], "audiences": [AUDIENCE]},
            {"name": "dana", "sha256": dana, "person": {"id": "dana", "tenant": "acme", "roles": ["editor"]}},
        ]
        issuers = [{"issuer": ISSUER, "jwks_file": "keys.json"}]
        config = {"listen": listen, "policy": "policy.yaml", "data_dir": "state", "keys": keys, "issuers": issuers}
        (folder / "keys.json").write_text(json.dumps({"keys": [jwk]}))
        policy = (ROOT / "examples/agents/policy.yaml").read_text()
        policy = policy.replace("{amount:", "{rush: {}, options: {}, number: {}, preview: {}, amount:")
        (folder / "policy.yaml").write_text(policy + MORE_RULES)
        (folder / "pdp.yaml").write_text(json.dumps(config))

    def __enter__(self):
        self.process = subprocess.Popen([self.binary, "serve", "--log-level", "error"], cwd=self.folder)
        deadline = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/readyz").is_success:
                    return self
            time.sleep(0.02)
        self.__exit__()
        raise RuntimeError("the PDP did not start")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def bearer(self, subject="ana", role="member", scope=SCOPES):
        claims = {"iss": ISSUER, "aud": AUDIENCE, "exp": int(time.time()) + 600, "client_id": "writer-bot"}
        claims |= {"sub": subject, "tenant": "acme", "roles": [role], "scope": scope}
        return {"authorization": "Bearer " + jwt.encode(claims, self.key, "ES256", {"kid": "k", "typ": "at+jwt"})}

    def resolve(self, token, verdict="VERDICT_APPROVE"):
        url, headers = f"{self.url}/pdp.v1.ApprovalService/ResolveApproval", {"authorization": f"Bearer {APPROVER_KEY}"}
        httpx.post(url, json={"token": token, "verdict": verdict}, headers=headers).raise_for_status()

    @contextmanager
    def example(self, python, script=ROOT / "examples/agents/python/agent.py"):
        """Runs the example agent, and yields its URL."""
        command = [python, script]
        with subprocess.Popen(command, env=os.environ | self.env, cwd=self.folder, stdout=subprocess.PIPE) as agent:
            try:
                yield agent.stdout.readline().decode().split()[-1]
            finally:
                agent.kill()


def post(id="p1", author="ana"):
    return {"id": id, "orgId": "acme", "authorId": author, "text": "Draft"}


def http(app, headers):
    """Returns a client that calls an ASGI app in this process."""
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://agent.example.com", headers=headers)
