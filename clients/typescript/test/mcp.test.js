import assert from "node:assert/strict";
import { after, test } from "node:test";
import { guardTools, PROBLEM_KEY, protectTool } from "@agentpdp/client/mcp";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { listen, post, startStage } from "./stage.js";

const stage = await startStage();
after(stage.stop);

/** Connects to a server with no HTTP middleware, so that the tools alone guard it. */
async function connect(t, claims) {
  const ran = [];
  const run = (name) => (ran.push(name) ? "Done." : "");
  const tools = guardTools(stage.pdp, {
    unguarded: ["clock"],
    tools: {
      publish: protectTool(
        {
          permission: "post.publish",
          load: ({ postId }) => post(postId),
          inputSchema: z.object({ postId: z.string() }),
        },
        ({ data }) => run(data.id),
      ),
      refund: protectTool(
        { permission: "refund.create", inputSchema: z.object({ amount: z.number().transform((n) => n * 10) }) },
        ({ args }) => run(args.amount),
      ),
    },
  });
  const build = () => {
    const server = tools.register(new McpServer({ name: "posts", version: "1" }));
    for (const name of ["clock", "forgotten"])
      server.registerTool(name, {}, () => ({ content: [{ type: "text", text: run(name) }] }));
    return server;
  };
  const url = await listen(t, toNodeHandler(createMcpHandler(build)));
  const client = new Client({ name: "test", version: "1" });
  const headers = { authorization: `Bearer ${await stage.token(claims)}` };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  t.after(() => client.close());
  return { client, ran, call: (name, args) => client.callTool({ name, arguments: args }) };
}

test("a tool that is hidden, or has no guard, is neither listed nor run", async (t) => {
  const { client, call, ran } = await connect(t);
  assert.deepEqual(
    (await client.listTools()).tools.map(({ name }) => name),
    ["publish", "clock"],
  );
  assert.equal((await call("refund", {}))._meta[PROBLEM_KEY].reasons[0].code, "REASON_CODE_NO_GRANT");
  assert.equal((await call("forgotten")).isError, true);
  await call("clock");
  assert.deepEqual(ran, ["clock"]);
});

test("the decision is on the arguments that the handler gets", async (t) => {
  const { call, ran } = await connect(t, { roles: ["support"] });
  await call("refund", { amount: 5 });
  assert.equal((await call("refund", { amount: 50 })).isError, true);
  assert.deepEqual(ran, [50]);
});

test("an approval lets the same call succeed once, and no other", async (t) => {
  const { call, ran } = await connect(t);
  await stage.approve((await call("publish", { postId: "p1" }))._meta[PROBLEM_KEY].approvalToken);
  const errors = [];
  for (const postId of ["p2", "p1", "p1"]) errors.push((await call("publish", { postId })).isError ?? false);
  assert.deepEqual([errors, ran], [[true, false, true], ["p1"]]);
});
