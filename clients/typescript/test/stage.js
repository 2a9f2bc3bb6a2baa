// A real pdp with an issuer of its own, on the example agents' policy.
import { spawn } from "node:child_process";
import { createHash, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Pdp } from "@agentpdp/client";
import { ApprovalService, Verdict } from "@agentpdp/client/gen/pdp/v1/approval_pb";
import { createClient } from "@connectrpc/connect";
import { SignJWT } from "jose";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const issuer = "https://login.example.com";
const audience = "https://posts.example.com";
const key = "the-key-of-the-agent-in-these-tests";
const approverKey = "the-key-of-dana-in-these-tests";

const moreRules = `
  - {id: locked, effect: deny, permissions: [post.update], when: 'has(data.flags) && "locked" in data.flags'}
`;

/** Starts a program, and resolves once its output names a URL. */
export async function launch(command, args, { from, ...options }) {
  const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", from === "stderr" ? "pipe" : "inherit"] });
  const exited = once(child, "exit");
  const lines = [];
  const url = await new Promise((resolve, reject) => {
    createInterface(child[from]).on("line", (line) => {
      lines.push(line);
      const found = /listening.*?(http:\/\/[\d.:]+)/.exec(line);
      if (found) resolve(found[1]);
    });
    exited.then(() => reject(new Error(`${command} ended:\n${lines.join("\n")}`)), reject);
  });
  return { url, stop: () => child.kill("SIGKILL") && exited };
}

export async function startStage() {
  const dir = mkdtempSync(join(tmpdir(), "pdp-typescript-"));
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  const write = (name, value) => writeFileSync(join(dir, name), JSON.stringify(value));
  write("keys.json", { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "k", alg: "ES256" }] });
  // A post has one more field here, and publishing takes arguments of any name.
  const policy = readFileSync(join(root, "examples/agents/policy.yaml"), "utf8")
    .replace("  authorId:", "  flags: {}\n        authorId:")
    .replace("required: [postId],", "required: [postId], additionalProperties: true,");
  writeFileSync(join(dir, "policy.yaml"), policy + moreRules);
  const serve = (listen) => {
    write("pdp.yaml", {
      listen,
      policy: "policy.yaml",
      data_dir: "state",
      issuers: [{ issuer, jwks_file: "keys.json" }],
      keys: [
        { name: "agent", sha256: sha256(key), can: ["decide", "assert", "audit"], audiences: [audience] },
        { name: "dana", sha256: sha256(approverKey), person: { id: "dana", tenant: "acme", roles: ["editor"] } },
      ],
    });
    return launch(join(root, ".tools/bin/pdp"), ["serve"], { cwd: dir, from: "stderr" });
  };
  let server = await serve("127.0.0.1:0");
  const { url } = server;
  const approvals = createClient(ApprovalService, new Pdp({ url, key: approverKey }).transport);
  return {
    url,
    key,
    pdp: new Pdp({ url, key }),
    approvals,
    approve: (token) => approvals.resolveApproval({ token, verdict: Verdict.APPROVE }),
    reject: (token) => approvals.resolveApproval({ token, verdict: Verdict.REJECT }),
    token: (claims) =>
      new SignJWT({
        sub: "ana",
        tenant: "acme",
        roles: ["member"],
        client_id: "writer-bot",
        scope: "post:read post:update post:publish refund:create",
        ...claims,
      })
        .setProtectedHeader({ alg: "ES256", kid: "k", typ: "at+jwt" })
        .setIssuer(issuer)
        .setAudience(audience)
        .setExpirationTime("1h")
        .sign(privateKey),
    async restart() {
      await server.stop();
      server = await serve(new URL(url).host);
    },
    async stop() {
      await server.stop();
      rmSync(dir, { recursive: true });
    },
  };
}

/** Serves a request listener on loopback until the test ends. */
export async function listen(t, listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** Stands before the PDP. `meddle` gets each call, and returns the answer's bytes, or nothing to break the connection. */
export function proxy(t, stage, meddle) {
  return listen(t, async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const headers = { "content-type": "application/proto", authorization: request.headers.authorization };
    const forward = async () =>
      Buffer.from(await (await fetch(stage.url + request.url, { method: "POST", headers, body })).arrayBuffer());
    const answer = await meddle({ request, body, forward });
    if (answer) response.writeHead(200, { "content-type": "application/proto" }).end(answer);
    else response.destroy();
  });
}

export async function until(condition) {
  const deadline = Date.now() + 10_000;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`never true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

export const post = (id, fields) => ({ id, orgId: "acme", authorId: "ana", text: "Draft", ...fields });
export const ana = { id: "ana", tenant: "acme", roles: ["member"] };
