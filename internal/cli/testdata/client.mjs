// Connects the 1.x TypeScript client as the entry in MCP_ENTRY says, and prints the result of the call in MCP_CALL.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { url, headers } = JSON.parse(process.env.MCP_ENTRY).mcpServers.pdp;
const client = new Client({ name: "start", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
await client.listTools();
console.log(JSON.stringify(await client.callTool(JSON.parse(process.env.MCP_CALL))));
await client.close();
