import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { LoadedCommand, LoadedExtension } from "../../agent/extension.js";
import type { Tool } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { UserError } from "../../base/errors.js";
import { cutMiddle } from "../../base/text.js";
import { withDeadline } from "../../base/time.js";
import type { McpServer } from "../../config/mcp.js";
import { isInOpening } from "../../session/session.js";
import { Connection } from "./connection.js";
import { adaptResult, type ListedTool, toolName } from "./tools.js";

const WAIT_MS = 5000;
const MAX_INSTRUCTION_CHARACTERS = 2000;

export function createMcp(servers: McpServer[], agent: Agent): LoadedExtension {
  const { workspace } = agent;
  const latestByName = new Map(servers.map((server) => [server.name, server]));
  // In the order of their names, so that the tool list, and with it the prompt cache, never depends on timing.
  const slots = [...latestByName.values()]
    .filter((server) => "transport" in server || !(server.config.disabled || server.config.type === "sdk"))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map((server) => ({ connection: new Connection(server, workspace) }));
  const connections = (): Connection[] => slots.map((slot) => slot.connection);

  let waiting: Promise<unknown> | undefined;
  /** Waits once for each start, however often it is asked. */
  const settle = (): Promise<unknown> => {
    const all = Promise.all(connections().map(({ ready }) => ready));
    const waitMs = Number(workspace.env.MCP_TIMEOUT) || WAIT_MS;
    waiting ??= withDeadline(all, waitMs, "late").catch(() => {
      for (const { server } of connections().filter(({ status }) => status === "pending")) {
        workspace.warn(
          `MCP server ${server.name} has not answered in ${waitMs / 1000} s. Once it has, /mcp reload adds its tools.`,
        );
      }
    });
    return waiting;
  };

  async function tools(): Promise<Tool[]> {
    await settle();
    const taken = new Set<string>();
    return slots.flatMap((slot) =>
      slot.connection.tools.map((listed) =>
        adaptTool(toolName(slot.connection.server.name, listed.name, taken), listed, slot, workspace),
      ),
    );
  }

  /** A server that works keeps running, and its state with it, unless it is named. */
  async function reload(name?: string): Promise<void> {
    const chosen = slots.filter(({ connection }) =>
      name ? connection.server.name === name : connection.status === "failed",
    );
    if (name && chosen.length === 0) throw new UserError(`There is no MCP server ${name}. /mcp lists them.`);
    for (const slot of chosen) {
      await slot.connection.close();
      slot.connection = new Connection(slot.connection.server, workspace);
    }
    waiting = undefined;
    await settle();
    agent.reloadTools();
  }

  /** What the servers say of their tools, as far as the model does not have it. A summary takes earlier notes away. */
  function untoldInstructions(context: Context, afterSummary = false): string {
    const told = afterSummary ? [] : context.records("mcp");
    const guides = connections()
      .filter(({ instructions }) => instructions)
      .map(
        ({ server, instructions = "" }) =>
          `The MCP server ${server.name} says of its tools:\n${cutMiddle(instructions, MAX_INSTRUCTION_CHARACTERS)}`,
      )
      .filter((guide) => !told.includes(guide) && !isInOpening(agent.session, guide));
    for (const guide of guides) context.record("mcp", guide);
    return guides.join("\n\n");
  }

  const command: LoadedCommand = {
    name: "mcp",
    description: "show the MCP servers; reload restarts failed ones, or the named one, and updates the tools",
    argumentHint: "[reload [NAME]]",
    atOnce: "without arguments",
    async run(args, context) {
      const [, action, name] = /^(\S*)\s*(.*)$/s.exec(args.trim()) ?? [];
      if (action === "reload") await reload(name);
      else if (action) throw new UserError("Use /mcp, /mcp reload or /mcp reload SERVER.");
      const guides = action && untoldInstructions(context);
      if (guides) context.note(guides);
      const rows = connections().map((each) => [
        each.server.name,
        String(each.tools.length),
        each.problem ? `failed: ${each.problem}` : each.status,
      ]);
      return { table: [["server", "tools", "state"], ...rows] };
    },
  };

  return {
    name: "mcp",
    tools,
    commands: slots.some(({ connection }) => "config" in connection.server) ? [command] : [],
    // Rules for MCP tools are never checked, so the check of the others need not wait for the servers.
    toolNames: [],
    inventory: () => ({ mcpServers: connections().map(({ server, status }) => ({ name: server.name, status })) }),
    async onSessionStart(source, context) {
      await settle();
      return untoldInstructions(context, source === "compact");
    },
    async onClose(reason) {
      if (reason === "exit") await Promise.all(connections().map((connection) => connection.close()));
    },
  };
}

/** It calls through the slot, whose connection a reload replaces. */
function adaptTool(name: string, listed: ListedTool, slot: { connection: Connection }, { shell }: Workspace): Tool {
  return {
    name,
    description: listed.description || name,
    input: z.looseObject({}),
    jsonSchema: listed.inputSchema,
    concurrent: listed.annotations?.readOnlyHint,
    label: (input) => (Object.keys(input).length > 0 ? JSON.stringify(input) : ""),
    access: () => [{ kind: "external" }],
    run: async (input, context) =>
      adaptResult(await slot.connection.call(listed.name, input, context), context.maxCharacters, shell),
  };
}
