import { expect, test } from "vitest";
import { toolName } from "../../../src/extensions/mcp/tools.js";
import { mcpFlag, stubServer } from "../../support/extensions.js";
import { call } from "../../support/fake-api.js";
import { createWorld, tempDir, writeFiles } from "../../support/world.js";

function managed(settings) {
  const folder = tempDir();
  writeFiles(folder, { "managed-settings.json": settings });
  return { env: { MINICODER_MANAGED_DIR: folder, MCP_TIMEOUT: "50000" } };
}

test("a variable does not hide a server from deniedMcpServers", async () => {
  const world = await createWorld();
  const { command, args } = stubServer();
  const url = `${world.api.url}/denied`;
  const servers = { local: { command: `\${UNSET:-${command}}`, args }, remote: { url: `\${UNSET:-${url}}` } };
  const deniedMcpServers = [{ serverCommand: [command, ...args] }, { serverUrl: url }];
  const { stderr } = await world.run(["-p", "go", mcpFlag(servers)], managed({ deniedMcpServers }));
  for (const name of Object.keys(servers)) expect(stderr).toContain(`${name} failed: deniedMcpServers names it`);
});

test("deny and ask rules hold by the full name of a tool whose name was hashed", async () => {
  const tools = ["denied", "asked", "free"].map((end) => `${"long".repeat(16)}_${end}`);
  const world = await createWorld({ replies: [{ calls: tools.map((tool) => [toolName("s", tool, new Set()), {}]) }] });
  const permissions = { allow: ["mcp__s"], deny: [`mcp__s__${tools[0]}`], ask: [`mcp__s__${tools[1]}`] };
  await world.run(["-p", "go", mcpFlag({ s: stubServer({ tools }) })], managed({ permissions }));
  expect(world.api.results().map(({ text }) => text)).toEqual([
    expect.stringMatching(/^Denied: .* denies it/),
    expect.stringMatching(/^Denied: .* asks first/),
    expect.stringContaining("_free {}"),
  ]);
});

test.each([
  ["own", false],
  ["kit:theirs", true],
])("where only plugins may bring hooks, those of the skill %s run: %s", async (skill, runs) => {
  const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: "echo hook-ran >&2; exit 2" }] }] };
  const text = `---\ndescription: Guarded\nhooks: ${JSON.stringify(hooks)}\n---\nGo on.`;
  const plugin = tempDir();
  writeFiles(plugin, { ".claude-plugin/plugin.json": { name: "kit" }, "skills/theirs/SKILL.md": text });
  const files = { ".claude/skills/own/SKILL.md": text, a: "the file" };
  const world = await createWorld({ files, replies: [call("Read", { file_path: "a" })] });
  const flags = ["-p", `/${skill}`, "--trust", `--plugin-dir=${plugin}`];
  await world.run(flags, managed({ strictPluginOnlyCustomization: ["hooks"] }));
  expect(world.api.results()[0].text).toContain(runs ? "hook-ran" : "the file");
});
