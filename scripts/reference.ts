// `npm run reference` writes docs/reference.md from the code. With --check it fails if that file is stale.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Option } from "commander";
import * as z from "zod";
import { openAgent } from "../src/app/open-agent.js";
import { defineProgram, UNSUPPORTED } from "../src/cli/flags.js";
import { SETTINGS } from "../src/config/settings.js";
import { Commands } from "../src/frontends/repl/commands.js";
import { View } from "../src/frontends/repl/view.js";
import { PlainTerminal } from "../src/terminal/plain.js";
import { ROOT } from "./command.js";

type Schema = z.core.JSONSchema.JSONSchema;

const PAGE = join(ROOT, "docs/reference.md");
const VARIABLES = [
  ["ANTHROPIC_API_KEY", "The key. It is never stored, and no child process gets it."],
  ["ANTHROPIC_AUTH_TOKEN", "The same. When both are set, this one is used at a custom endpoint."],
  ["ANTHROPIC_BASE_URL", "A compatible endpoint, as with --base-url"],
  ["ANTHROPIC_MODEL", "The model, as with --model"],
  ["ANTHROPIC_DEFAULT_SONNET_MODEL", "What `sonnet` means. OPUS, HAIKU and FABLE have one each."],
  ["ANTHROPIC_CUSTOM_HEADERS", "Headers for the endpoint that the environment names, one `Name: value` a line"],
  ["OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_CUSTOM_HEADERS", "The same, for --api chat and responses"],
  ["GEMINI_API_KEY", "With --provider gemini, its key. [Models](models.md) has each provider's variable."],
  ["MINICODER_HOME", "Where settings, sessions, memory and checkpoints live; default ~/.minicoder"],
  ["CLAUDE_CONFIG_DIR", "Where Claude Code's files are; default ~/.claude"],
  ["MINICODER_MANAGED_DIR", "Where [managed settings](customising.md#managed-settings) are; default /etc/claude-code"],
  ["HTTPS_PROXY, NO_PROXY", "A proxy for requests, and the hosts that bypass it"],
  ["MCP_TIMEOUT, MCP_TOOL_TIMEOUT", "The first request's wait for MCP servers, and a call's deadline, in milliseconds"],
  ["VISUAL, EDITOR", "The editor that Ctrl-G opens"],
  ["NO_COLOR", "Turns colour off"],
];

const code = (text: string): string => `\`${text}\``;

function table(heading: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(heading), `|${"---|".repeat(heading.length)}`, ...rows.map(line)].join("\n");
}

function flags(): string[] {
  const program = defineProgram();
  const shown = program.options.filter((option) => !option.hidden);
  const groups = [...new Set(shown.map((option) => option.helpGroupHeading ?? ""))];
  const row = ({ flags, description, argChoices }: Option): string[] => [
    code(flags),
    argChoices ? `${description}: ${argChoices.join(", ")}` : description,
  ];
  const ignored = program.options.flatMap((option) => (option.hidden && option.long ? [option.long] : []));
  return [
    `\`\`\`\nminicoder ${program.usage().replace(/^ +/gm, "")}\n\`\`\``,
    "The exit status is 0 when done, 1 on failure, 124 after `--timeout`, and 128 plus the number of a signal.",
    "## Flags",
    ...groups.map((group) =>
      table([group.replace(":", ""), ""], shown.filter((option) => option.helpGroupHeading === group).map(row)),
    ),
    `Claude Code's flags that are accepted and ignored: ${ignored.map(code).join(", ")}.`,
    `Those that are refused, because callers depend on their effect: ${UNSUPPORTED.map(code).join(", ")}.`,
  ];
}

/** Asks an agent that has one of everything, since a feature brings its commands only when it is in use. */
async function slashCommands(): Promise<string> {
  const home = mkdtempSync(join(tmpdir(), "minicoder-reference-"));
  mkdirSync(join(home, ".minicoder/commands"), { recursive: true });
  writeFileSync(join(home, ".minicoder/commands/NAME.md"), "run the skill or custom command of that name");
  mkdirSync(join(home, ".minicoder/plugins/stub/hooks"), { recursive: true });
  writeFileSync(join(home, ".minicoder/plugins/stub/hooks/hooks.json"), '{"Stop": [{"hooks": [{"command": "true"}]}]}');
  const mcpConfigs = [{ mcpServers: { stub: { command: "true" } } }];
  const options = { cwd: join(home, "project"), env: { HOME: home }, apiKey: "none", tools: ["all"], mcpConfigs };
  const agent = await openAgent(options, { attended: true, locksFolder: false, onEvent() {} });
  const terminal = new PlainTerminal();
  const commands = new Commands(agent, new View(terminal)).all;
  terminal.close();
  await agent.close();
  rmSync(home, { recursive: true, force: true });
  return table(
    ["Command", "What it does"],
    commands.map(({ name, argumentHint = "", description }) => [code(`/${name} ${argumentHint}`.trim()), description]),
  );
}

function settingRows({ properties = {} }: Schema, prefix = ""): string[][] {
  return Object.entries(properties).flatMap(([key, field]) => {
    if (typeof field !== "object" || !field.description) return [];
    const values = typeof field.additionalProperties === "object" ? field.additionalProperties : {};
    return [
      [code(prefix + key), field.enum?.join(", ") ?? typeName(field), field.description],
      ...[field, ...(field.anyOf ?? [])].flatMap((each) => settingRows(each, `${prefix}${key}.`)),
      ...settingRows(values, `${prefix}${key}.NAME.`),
    ];
  });
}

function typeName({ type = "object", anyOf }: Schema): string {
  if (anyOf) return anyOf.map(typeName).join(", ");
  return type === "array" ? "list" : String(type);
}

const page = `${[
  "# Reference",
  "`npm run reference` generates this page from the code.",
  ...flags(),
  "## Commands at the prompt",
  await slashCommands(),
  "## Settings",
  "Flags come first, then the environment, then the project's `.minicoder/settings.json`, then " +
    "`~/.minicoder/settings.json`. [customising.md](customising.md) has the details, and " +
    "[limits.md](limits.md) the default timeouts. `disableAllHooks` is off by default, and the other switches are on.",
  table(
    ["Key", "Type", "Meaning"],
    settingRows(z.toJSONSchema(SETTINGS.schema, { io: "input", unrepresentable: "any" })),
  ),
  "## Environment",
  table(
    ["Variable", "Meaning"],
    VARIABLES.map(([name = "", meaning = ""]) => [code(name), meaning]),
  ),
].join("\n\n")}\n`;

if (!process.argv.includes("--check")) writeFileSync(PAGE, page);
else if (!existsSync(PAGE) || readFileSync(PAGE, "utf8") !== page) {
  console.error("docs/reference.md is stale. Run `npm run reference` and commit the result.");
  process.exitCode = 1;
}
