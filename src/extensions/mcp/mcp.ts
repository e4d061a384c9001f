import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { LoadedCommand, LoadedExtension } from "../../agent/extension.js";
import type { Tool } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { UserError } from "../../base/errors.js";
import { cutMiddle } from "../../base/text.js";
import { unlessAborted, withDeadline } from "../../base/time.js";
import { type McpServer, unknownFields } from "../../config/mcp.js";
import { denyOrAsk, rulesFor } from "../../policy/judge.js";
import { isInOpening } from "../../session/session.js";
import { login } from "./account.js";
import { deferTools, SEARCH_TOOL, shouldDefer } from "./deferred.js";
import { latePromptCommand, promptCommands } from "./prompts.js";
import { Server } from "./server.js";
import { adaptResult, fullName, type ListedTool, toolName } from "./tools.js";

const WAIT_MS = 5000;
const MAX_INSTRUCTION_CHARACTERS = 2000;
const MAX_NAMED_TOOLS = 500;

export function createMcp(entries: McpServer[], agent: Agent): LoadedExtension {
  const { workspace } = agent;
  const latestByName = new Map(entries.map((entry) => [entry.name, entry]));
  // In the order of their names, so that the tool list, and with it the prompt cache, never depends on timing.
  const servers = [...latestByName.values()]
    .filter((entry) => "transport" in entry || !(entry.config.disabled || entry.config.type === "sdk"))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map((entry) => new Server(entry, workspace));
  for (const { name, entry } of servers) {
    const fields = "config" in entry ? unknownFields(entry.config) : [];
    for (const field of fields) workspace.ignored(`MCP server ${name}`, `the field ${field}`);
  }

  let waiting: Promise<unknown> | undefined;
  /** All callers share one wait, so a slow server delays a start or a reload only once. */
  const waitForServers = (): Promise<unknown> => {
    const all = Promise.all(servers.map((server) => server.ready));
    const waitMs = Number(workspace.env.MCP_TIMEOUT) || WAIT_MS;
    waiting ??= withDeadline(all, waitMs, "late").catch(() => {
      for (const { name } of servers.filter((server) => server.status === "pending")) {
        workspace.warn(
          `MCP server ${name} has not answered in ${waitMs / 1000} s. Once it has, /mcp reload adds its tools.`,
        );
      }
    });
    return waiting;
  };

  /** The servers' lists from which the model's tools were made. */
  let listsInUse: ListedTool[][] = [];
  /** Each server's deferred tools. Undefined while every schema is sent. */
  let deferred: Map<Server, Tool[]> | undefined;
  /** Each tool's full name, by the name that the model sees, which may be cut short and end in a hash. */
  const fullNames = new Map<string, string>();

  function toolsOf(server: Server, taken: Set<string>): Tool[] {
    const allowed = server.tools.filter(({ name }) => entryAllows(server.entry, name));
    return allowed.flatMap((listed) => {
      const name = toolName(server.name, listed.name, taken);
      fullNames.set(name, fullName(server.name, listed.name));
      return agent.catalogue.mayOffer(name) ? adaptTool(name, listed, server, workspace) : [];
    });
  }

  async function tools(): Promise<Tool[]> {
    await waitForServers();
    listsInUse = servers.map((server) => server.tools);
    const taken = new Set<string>();
    const offers = servers.map((server): [Server, Tool[]] => [server, toolsOf(server, taken)]);
    const deferrable = new Map(offers.filter(([{ entry }]) => !("config" in entry && entry.config.alwaysLoad)));
    const candidates = [...deferrable.values()].flat();
    deferred = shouldDefer(candidates, agent) ? deferrable : undefined;
    const sent = offers.flatMap(([server, offered]) => (deferred?.has(server) ? [] : offered));
    return deferred ? [...sent, ...deferTools(candidates)] : sent;
  }

  /** The servers' instructions and tool names that the model has not been sent yet. After a summary, that is all. */
  async function newServerNotes(context: Context, afterSummary = false): Promise<string> {
    await agent.tools();
    const told = afterSummary ? [] : context.records("mcp");
    const notes = servers
      .flatMap((server) => notesAbout(server, deferred?.get(server)))
      .filter((note) => !told.includes(note) && !isInOpening(agent.session, note));
    for (const note of notes) context.record("mcp", note);
    return notes.join("\n\n");
  }

  async function updateTools(context: Context): Promise<void> {
    agent.reloadTools();
    const notes = await newServerNotes(context);
    if (notes) context.note(notes);
  }

  function serverNamed(name: string): Server {
    const server = servers.find((each) => each.name === name);
    if (!server) throw new UserError(`There is no MCP server ${name}. /mcp lists them.`);
    return server;
  }

  async function signInOrOut(action: "login" | "logout", server: Server, { signal }: Context): Promise<string> {
    await unlessAborted(server.ready, signal);
    const { account } = server;
    if (!account)
      throw new UserError(`${server.name} has no sign-in. That needs a "url", and no Authorization under "headers".`);
    if (action === "login") {
      await login(account, agent, signal);
      return `Signed in to ${server.name}.`;
    }
    const wasSignedIn = account.read() !== undefined;
    await account.update(() => undefined);
    return wasSignedIn ? `Signed out of ${server.name}.` : `You were not signed in to ${server.name}.`;
  }

  const command: LoadedCommand = {
    name: "mcp",
    description: "show the MCP servers, restart failed ones and update the tools, or sign in or out",
    argumentHint: "[reload|login|logout NAME]",
    atOnce: "without arguments",
    lateCommand(name) {
      const server = servers.find((each) => name.startsWith(fullName(each.name)));
      return server && latePromptCommand(name, server);
    },
    async run(args, context) {
      const [, action, name] = /^(\S*)\s*(.*)$/s.exec(args.trim()) ?? [];
      let text: string | undefined;
      if (name && (action === "login" || action === "logout"))
        text = await signInOrOut(action, serverNamed(name), context);
      else if (action && action !== "reload")
        throw new UserError("Use /mcp, /mcp reload, /mcp reload SERVER, /mcp login SERVER or /mcp logout SERVER.");
      if (action) {
        // A server that works keeps running, and its state with it, unless it is named.
        const chosen = name ? [serverNamed(name)] : servers.filter((server) => server.isOver);
        for (const server of chosen) await server.restart();
        waiting = undefined;
        await waitForServers();
        await updateTools(context);
      }
      const rows = servers.map((server) => [server.name, String(server.tools.length), stateOf(server)]);
      return { table: [["server", "tools", "state"], ...rows], text };
    },
  };

  return {
    name: "mcp",
    tools,
    get commands() {
      const prompts = servers.flatMap(promptCommands);
      return servers.some(({ entry }) => "config" in entry) ? [command, ...prompts] : prompts;
    },
    inventory: () => ({ mcpServers: servers.map(({ name, status }) => ({ name, status })) }),
    onSessionStart: (source, context) => newServerNotes(context, source === "compact"),
    // The policy knows only the hashed name, and people write the full one.
    async beforeTool({ name }) {
      const full = fullNames.get(name);
      const found = full && full !== name ? denyOrAsk(rulesFor(workspace.policy, full)) : undefined;
      if (found?.decision === "deny") return { decision: "deny", reason: `Denied: ${found.reason}.` };
      return found?.decision === "ask" ? { decision: "ask", reason: found.reason } : undefined;
    },
    async onPrompt(_, context) {
      // A change among deferred tools costs a note and not the cache, so it need not wait for a new session.
      const hasChanged = servers.some((server, at) => server.tools !== listsInUse[at]);
      if (deferred && hasChanged) await updateTools(context);
    },
    async onClose(reason) {
      if (reason === "exit") await Promise.all(servers.map((server) => server.close()));
    },
  };
}

function stateOf({ name, status, problem }: Server): string {
  if (status === "needs-auth") return `needs /mcp login ${name}`;
  return problem ? `failed: ${problem}` : status;
}

function notesAbout({ name, instructions }: Server, deferred: Tool[] = []): string[] {
  const notes: string[] = [];
  if (instructions)
    notes.push(`The MCP server ${name} says of its tools:\n${cutMiddle(instructions, MAX_INSTRUCTION_CHARACTERS)}`);
  if (deferred.length === 0) return notes;
  const prefix = fullName(name);
  const names = deferred.slice(0, MAX_NAMED_TOOLS).map((tool) => tool.name.slice(prefix.length));
  if (deferred.length > names.length) {
    names.push(`and ${deferred.length - names.length} more that it finds by words`);
  }
  const intro = `The MCP server ${name} has these tools, each named ${prefix}NAME.`;
  return [...notes, `${intro} ${SEARCH_TOOL} describes them: ${names.join(", ")}.`];
}

function entryAllows(entry: McpServer, tool: string): boolean {
  if (!("config" in entry)) return true;
  const { includeTools, excludeTools = [], disabledTools = [] } = entry.config;
  return (includeTools?.includes(tool) ?? true) && ![...excludeTools, ...disabledTools].includes(tool);
}

function adaptTool(name: string, listed: ListedTool, server: Server, { shell }: Workspace): Tool {
  return {
    name,
    description: listed.description || name,
    input: z.looseObject({}),
    jsonSchema: listed.inputSchema,
    concurrent: listed.annotations?.readOnlyHint,
    label: (input) => (Object.keys(input).length > 0 ? JSON.stringify(input) : ""),
    access: () => [{ kind: "external" }],
    async run(input, { signal, progress, maxCharacters }) {
      function onprogress({ message }: { message?: string }): void {
        if (message) progress(`${message}\n`);
      }
      const result = await server.request(signal, (client, options) =>
        client.callTool({ name: listed.name, arguments: input }, { ...options, onprogress }),
      );
      return adaptResult(result, maxCharacters, shell);
    },
  };
}
