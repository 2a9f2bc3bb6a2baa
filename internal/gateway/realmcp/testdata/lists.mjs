// Reads a JSON list of tools, and prints for each why a TypeScript client cannot list it, or "" if both can.
import { json } from "node:stream/consumers";
import { Client as Client2 } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";

/**
 * @param {typeof Client1 | typeof Client2} Client
 * @param {unknown} tool
 * @returns {Promise<string>}
 */
async function failure(Client, tool) {
  const results = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "odd", version: "1" } },
    "tools/list": { tools: [tool] },
  };
  const transport = {
    async start() {},
    async close() {},
    async send({ id, method }) {
      const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "no such method" } };
      if (id !== undefined) queueMicrotask(() => transport.onmessage({ jsonrpc: "2.0", id, ...answer }));
    },
  };
  const client = new Client({ name: "lister", version: "1" });
  await client.connect(transport);
  return client.listTools().then(() => "", String);
}

const failures = [];
for (const tool of await json(process.stdin)) {
  failures.push((await failure(Client1, tool)) || (await failure(Client2, tool)));
}
console.log(JSON.stringify(failures));
