// A server's prompts, as slash commands.
import type { GetPromptResult } from "@modelcontextprotocol/client";
import type { Context } from "../../agent/context.js";
import type { LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { unlessAborted } from "../../base/time.js";
import { splitArguments } from "../skills/arguments.js";
import type { ListedPrompt, Server } from "./server.js";
import { fullName } from "./tools.js";

export function promptCommands(server: Server): LoadedCommand[] {
  return server.prompts.map((prompt) => ({
    name: fullName(server.name, prompt.name),
    description: oneLine(prompt.description || `a prompt of the MCP server ${server.name}`, 200),
    argumentHint: oneLine(argumentHint(prompt), 200) || undefined,
    yields: true,
    async run(args, context) {
      const params = { name: prompt.name, arguments: promptArguments(prompt, args) };
      const result = await server.request(context.signal, (client, options) => client.getPrompt(params, options));
      return { prompt: promptText(result, prompt.arguments?.length ? "" : args, context) };
    },
  }));
}

/** For a name that is typed before its server has listed its prompts, as it always is with -p. */
export function latePromptCommand(name: string, server: Server): LoadedCommand {
  return {
    name,
    description: "",
    async run(args, context) {
      await unlessAborted(server.ready, context.signal);
      const command = promptCommands(server).find((each) => each.name === name);
      if (command) return command.run(args, context);
      const advice = server.isOver ? "It is not connected; /mcp says why." : "/help lists those it has.";
      throw new UserError(`The MCP server ${server.name} has no prompt /${name}. ${advice}`);
    },
  };
}

function argumentHint(prompt: ListedPrompt): string {
  return (prompt.arguments ?? []).map(({ name, required }) => (required ? `<${name}>` : `[${name}]`)).join(" ");
}

/** Words fill the arguments in order, and the last one takes the rest. */
function promptArguments(prompt: ListedPrompt, args: string): Record<string, string> {
  const wanted = prompt.arguments ?? [];
  const words = splitArguments(args);
  const values = wanted.map((_, at) => (at < wanted.length - 1 ? words[at] : words.slice(at).join(" ")));
  // Text for a lone argument keeps its line ends and quotes.
  if (wanted.length === 1 && words.length > 1) values[0] = args;
  const missing = wanted.find(({ required }, at) => required && !values[at]);
  if (missing) {
    throw new UserError(`This prompt needs ${missing.name}. Its arguments are: ${argumentHint(prompt)}`);
  }
  return Object.fromEntries(wanted.flatMap(({ name }, at) => (values[at] ? [[name, values[at]]] : [])));
}

/** One request for the model. `extra` is what the user typed after a prompt that has no arguments. */
function promptText({ messages }: GetPromptResult, extra: string, context: Context): string {
  const parts = messages.map(({ role, content }) => {
    const speaker = role === "assistant" ? "Assistant: " : "";
    if (content.type === "text") return speaker + content.text;
    if (content.type === "resource_link") return `${speaker}[${content.name}](${content.uri})`;
    if (content.type === "resource" && "text" in content.resource)
      return `${speaker}${content.resource.uri}\n${content.resource.text}`;
    context.notify(`The prompt's ${content.type} is left out: only its text is sent.`, "warning");
    return `[${content.type}, left out]`;
  });
  const text = [...parts, extra].join("\n\n").trim();
  if (!text) throw new UserError("The server's prompt is empty.");
  return text;
}
