// @ts-check
// Runs the 1.x and 2.x TypeScript clients for the Go tests. driver_test.go describes the lines that it reads and writes.
import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HTTP1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

/** @typedef {{id: number, connection: number, method: string, params: any, progress?: boolean}} Command */
/** @typedef {{client: any, transport: any, major: number, modern: boolean}} Connection */

/** @type {Map<number, Connection>} */
const connections = new Map();
/** @type {Map<number, AbortController>} */
const running = new Map();

/** @type {Record<string, string>} */
const functions = {
  "tools/list": "listTools",
  "resources/list": "listResources",
  "resources/templates/list": "listResourceTemplates",
  "resources/read": "readResource",
  "prompts/list": "listPrompts",
  "prompts/get": "getPrompt",
  "completion/complete": "complete",
};

// The 2.x client logs to standard output, which is for the lines alone.
globalThis.console = new console.Console(process.stderr);

/** @param {object} line */
const write = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);

/** @param {Command} command */
async function connect({ connection, params: { major, modern, url, token, command, answers } }) {
  const info = { name: "driver", version: "1" };
  const capabilities = { elicitation: { form: {} }, sampling: {} };
  /** @type {any} */
  const client =
    major === 1
      ? new Client1(info, { capabilities })
      : new v2.Client(info, { capabilities, versionNegotiation: { mode: modern ? { pin: "2026-07-28" } : "legacy" } });
  /** @param {{method: string, params?: object}} message */
  const report = async ({ method, params }) => {
    write({ connection, method, params });
    return answers[method];
  };
  client.setRequestHandler(major === 1 ? ElicitRequestSchema : "elicitation/create", report);
  client.setRequestHandler(major === 1 ? CreateMessageRequestSchema : "sampling/createMessage", report);
  client.fallbackNotificationHandler = report;

  const [HTTP, Stdio] = major === 1 ? [HTTP1, Stdio1] : [v2.StreamableHTTPClientTransport, Stdio2];
  const transport = url
    ? new HTTP(new URL(url), { requestInit: { headers: token ? { Authorization: `Bearer ${token}` } : {} } })
    : new Stdio({ command: command[0], args: command.slice(1), stderr: "ignore" });
  await client.connect(transport);
  connections.set(connection, { client, transport, major, modern });
  return { instructions: client.getInstructions(), capabilities: client.getServerCapabilities() };
}

/** @param {Command} command @param {AbortSignal} signal @returns {Promise<unknown>} */
async function perform(command, signal) {
  const { connection, method, params, progress } = command;
  if (method === "connect") return connect(command);
  if (method === "cancel") return running.get(params.id)?.abort();
  const { client, transport, major, modern } = /** @type {Connection} */ (connections.get(connection));
  /** @param {object} update */
  const onprogress = (update) => write({ connection, method: "notifications/progress", params: update });
  const options = { signal, onprogress: progress ? onprogress : undefined };
  switch (method) {
    case "close":
      try {
        await transport.terminateSession?.();
      } finally {
        await client.close();
      }
      return {};
    case "listen":
      if (modern) await client.listen(params);
      else for (const uri of params.resourceSubscriptions ?? []) await client.subscribeResource({ uri });
      return {};
    case "tools/call":
      return major === 1 ? client.callTool(params, undefined, options) : client.callTool(params, options);
    default:
      return client[functions[method]](params, options);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Command} */
  const command = JSON.parse(line);
  const { id } = command;
  const controller = new AbortController();
  running.set(id, controller);
  perform(command, controller.signal)
    .then(
      (result) => write({ id, result: result ?? {} }),
      (error) => write({ id, error: `${error.code ?? ""} ${error.message}` }),
    )
    .finally(() => running.delete(id));
}
process.exit();
