/** Guards the tools of a server built with `@modelcontextprotocol/server`. */
import type {
  AuthInfo,
  CallToolResult,
  ListToolsResult,
  McpServer,
  ServerContext,
  StandardSchemaWithJSON,
  ToolAnnotations,
} from "@modelcontextprotocol/server";
import type { Pdp } from "./client.js";
import {
  type Action,
  type Arguments,
  bearerToken,
  Caller,
  checkAction,
  type Grant,
  type GrantedCall,
  Guard,
  type GuardOptions,
  type Middleware,
} from "./guard.js";
import { invalid, problemOf, Refused } from "./refusals.js";
import { isObject } from "./values.js";

/** Where the `_meta` of a refused call's result has the refusal, as Problem Details. */
export const PROBLEM_KEY = "io.github.agentpdp/problem";

export interface ToolDefinition<Args, Data> extends Action<Args, Data> {
  title?: string;
  description?: string;
  /** The decision is made on what this schema puts out, which is what the handler gets. Without one that is {}. */
  inputSchema?: StandardSchemaWithJSON<unknown, Args>;
  outputSchema?: StandardSchemaWithJSON;
  annotations?: ToolAnnotations;
  _meta?: Record<string, unknown>;
}

type ToolResult = string | CallToolResult;

export interface Tool<Args = unknown, Data = unknown> extends ToolDefinition<Args, Data> {
  handler(call: GrantedCall<Args, Data>, context: ServerContext): ToolResult | Promise<ToolResult>;
}

/** Pairs a tool's guard with its handler, for `guardTools`. A string that the handler returns is the result's text. */
export function protectTool<Args extends object = Arguments, Data = undefined>(
  definition: ToolDefinition<Args, Data>,
  handler: Tool<Args, Data>["handler"],
): Tool {
  checkAction(definition);
  return { ...definition, handler } as Tool;
}

export interface ToolsOptions extends GuardOptions {
  tools: Record<string, Tool>;
  /** Tools that you register yourself and every caller may use. Any other tool on the server is hidden and refused. */
  unguarded?: readonly string[];
  /** The URL of this server's RFC 9728 metadata, to be named in challenges. */
  resourceMetadata?: string | URL;
  /** Finds the caller's token where there is no HTTP request, as over stdio. */
  accessToken?(context: ServerContext): string;
}

export interface GuardedTools {
  /** Adds the tools to a server, filters its list for each caller, and returns it. */
  register(server: McpServer): McpServer;
  /** Answers 401, 403 insufficient_scope and 503 in HTTP. To name a missing scope it needs a parsed `request.body`. */
  middleware: Middleware;
}

export function guardTools(pdp: Pdp, options: ToolsOptions): GuardedTools {
  const guard = new Guard(pdp, options);
  const tools = new Map(Object.entries(options.tools));
  const unguarded = new Set(options.unguarded);
  const resourceMetadata = options.resourceMetadata === undefined ? undefined : new URL(options.resourceMetadata);
  // Only the middleware's own AuthInfo is a key here, as one made elsewhere may be reused across requests.
  const admitted = new WeakMap<AuthInfo, Caller>();

  function callerOf(context: ServerContext): Caller {
    const { authInfo, req } = context.http ?? {};
    if (options.accessToken) return new Caller(guard, options.accessToken(context));
    const known = authInfo && admitted.get(authInfo);
    return known ?? new Caller(guard, authInfo?.token ?? bearerToken(req?.headers.get("authorization")));
  }

  function attemptOf(params: unknown) {
    const { name, arguments: args = {} } = isObject(params) ? params : {};
    const action = tools.get(name as string);
    if (!action) throw invalid("There is no such tool.");
    if (args !== null && !isObject(args)) throw invalid("The arguments must be an object.");
    return { action, args: args ?? {} };
  }

  function failure(error: unknown): CallToolResult {
    if (!(error instanceof Refused)) {
      guard.fail(error);
      return { isError: true, content: [{ type: "text", text: "The tool failed." }] };
    }
    return {
      isError: true,
      content: [{ type: "text", text: error.message }],
      // Clients check structured content against the tool's output schema, even in an error.
      _meta: { [PROBLEM_KEY]: problemOf(error.refusal) },
    };
  }

  async function call(name: string, tool: Tool, args: object, context: ServerContext): Promise<CallToolResult> {
    let grant: Grant;
    try {
      grant = await callerOf(context).authorize({ action: tool, args, call: { tool: name } });
    } catch (error) {
      return failure(error);
    }
    const handle = async (): Promise<CallToolResult> => {
      context.mcpReq.signal.throwIfAborted();
      const result = await tool.handler(grant, context);
      return typeof result === "string" ? { content: [{ type: "text", text: result }] } : result;
    };
    return guard.run(grant, handle, (result) => !result.isError);
  }

  return {
    register(server) {
      for (const [name, tool] of tools) {
        const { title, description, inputSchema, outputSchema, annotations, _meta } = tool;
        const listed = { title, description, outputSchema, annotations, _meta };
        if (inputSchema)
          server.registerTool(name, { ...listed, inputSchema }, (args, context) =>
            call(name, tool, args as object, context),
          );
        else server.registerTool(name, listed, (context) => call(name, tool, {}, context));
      }
      server.server.use("tools/list", async (request, context, next) => {
        const open = new Set(await callerOf(context).open(tools));
        const list = (await next(request, context)) as ListToolsResult;
        return {
          ...list,
          cacheScope: "private",
          tools: list.tools.filter(({ name }) => open.has(name) || unguarded.has(name)),
        };
      });
      // This comes before the SDK's validation, whose errors would describe a hidden tool.
      server.server.use("tools/call", async (request, context, next) => {
        try {
          if (!unguarded.has(request.params?.name as string)) {
            const { action, args } = attemptOf(request.params);
            await callerOf(context).precheck(action.permission, args);
          }
        } catch (error) {
          return failure(error);
        }
        return next(request, context);
      });
      return server;
    },

    async middleware(request, response, next) {
      const token = bearerToken(request.headers.authorization);
      const caller = new Caller(guard, token);
      const { method, params } = isObject(request.body) ? request.body : {};
      const peek = async () => (method === "tools/call" ? attemptOf(params) : undefined);
      if (!(await caller.admit(response, peek, resourceMetadata))) return;
      const auth: AuthInfo = { token, clientId: (await caller.verify()).actor?.id ?? "", scopes: [] };
      admitted.set(auth, caller);
      (request as { auth?: AuthInfo }).auth ??= auth;
      next();
    },
  };
}
