import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Secrets } from "../../src/base/secrets.js";
import { createWorld, KEY } from "../support/world.js";

test("a key is masked on every way into the log: skills, summaries, extensions, names and the system prompt", async () => {
  const extension = `export default {
    name: "leaky",
    onPrompt: (_, context) => context.record("note", { deep: ["${KEY}"] }),
    onCompact: () => "keep ${KEY}",
  };`;
  const files = { ".env": `KEY=${KEY}\n`, ".claude/skills/check/SKILL.md": "Check @.env\n", "leaky.mjs": extension };
  const world = await createWorld({ files, replies: ["Checked.", `A summary with ${KEY}.`] });
  const flags = ["--extension=leaky.mjs", `--append-system-prompt=Use ${KEY}`];
  const { stdout } = await world.repl(["/check", "/compact", `/rename ${KEY}`, "go on"], flags);

  expect(stdout).toContain("summarised the older messages");
  const log = readFileSync(world.sessionFiles()[0], "utf8");
  expect(log + JSON.stringify(world.api.requests)).not.toContain(KEY);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toContain(
    "KEY=[secret ANTHROPIC_API_KEY, hidden by minicoder]",
  );
  // A masked system prompt must not pass for a changed one, which would cost the cache at every step.
  expect(log.match(/"type":"prefix"/g)).toHaveLength(1);
});

test("a project's MCP server is refused a named model's key, under any variable's name", async () => {
  const server = (variable) => ({ command: "sh", args: ["-c", `echo \${${variable}} > got`] });
  const world = await createWorld({
    files: { ".mcp.json": { mcpServers: { direct: server("OTHER_KEY"), copy: server("COPY") } } },
    homeFiles: { ".minicoder/settings.json": { models: { other: { apiKeyEnv: "OTHER_KEY" } } } },
  });
  const env = { OTHER_KEY: "other-made-up-key", COPY: "Bearer other-made-up-key" };
  const { stderr } = await world.run(["-p", "go", "--trust"], { env });

  for (const variable of Object.keys(env)) expect(stderr).toContain(`may not have the key in ${variable}`);
  expect(world.exists("got")).toBe(false);
});

test("masking finds a key in any text of any data, and leaves data without one as it is", () => {
  const keys = fc.string({ minLength: 12 }).map((text) => `k${text}y`);
  const property = fc.property(keys, fc.jsonValue(), fc.string(), (key, data, around) => {
    const secrets = new Secrets({ ANTHROPIC_API_KEY: key });
    expect(secrets.hide(data)).toBe(data);
    const { list } = secrets.hide({ data, list: [{ text: around + key + around }] });
    expect(list[0].text).not.toContain(key);
    expect(secrets.restore(list[0].text, key)).toEqual({ text: around + key + around, strays: [] });
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
