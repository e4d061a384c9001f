// The caps of docs/limits.md on skills, subagents, memory and MCP results, each from both sides.
import { mkdirSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PNG, runCalls, userText } from "../../support/calls.js";
import { mcpFlag, stubServer } from "../../support/extensions.js";
import { call } from "../../support/fake-api.js";
import { cappedWorld, MIB, many } from "../../support/limits.js";
import { drawPng } from "../../support/media.js";

const skill = (name, description, body = "x") => [
  `.claude/skills/${name}/SKILL.md`,
  `---\ndescription: ${description}\n---\n${body}`,
];

test("a skill has 100,000 characters and 10 attachments", async () => {
  const world = await cappedWorld({ files: Object.fromEntries(many(11, (n) => [`file${n}`, "text"])) });
  const heading = `Base directory for this skill: ${world.path(".claude/skills/a")}\n\n`;
  const mentions = (count) => many(count, (n) => `@file${n}`).join(" ");
  const body = "x".repeat(100_000 - heading.length);
  const bodies = { a: body, b: `${body}x`, c: mentions(10), d: mentions(11) };
  world.write(Object.fromEntries(Object.entries(bodies).map(([name, text]) => skill(name, name, text))));
  const calls = Object.keys(bodies).map((name) => ["Skill", { skill: name }]);
  const [whole, cut, ten, eleven] = (await runCalls(world, calls)).map(({ text }) => text);
  expect(whole).toBe(heading + body);
  expect(cut).toContain("[1 character left out]");
  for (const text of [ten, eleven]) expect(text.match(/<attached /g)).toHaveLength(10);
  expect(ten).not.toContain("at most");
  expect(eleven).toContain("10 files at most. Not attached: file10]");
});

test.each([60_000, 60_001])("a list of skills of %i characters", async (size) => {
  // Each line is "- NN: ", the description and a line break, which the last one lacks.
  const skills = many(60, (n) => skill(n + 10, "d".repeat(n === 0 ? size - 59_006 : 993)));
  const world = await cappedWorld({ files: Object.fromEntries(skills) });
  const { stderr } = await world.print();
  const list = userText(world.api.requests[0]).match(/^- \d\d: .*/gm);
  expect(list).toHaveLength(60);
  expect(list.join("\n").length).toBeLessThanOrEqual(60_000);
  expect([stderr.includes("over 60,000 characters"), list.join().includes("…")]).toEqual(many(2, () => size > 60_000));
});

test("skills are looked for in 2,000 folders", async () => {
  const world = await cappedWorld({ files: Object.fromEntries([skill("last", "found")]) });
  const addFolder = (n) => mkdirSync(world.path(`.claude/skills/a${n}`));
  const outcome = async () => [(await world.print()).stderr, userText(world.api.requests.at(-1)).includes("- last")];
  many(1999, addFolder);
  expect(await outcome()).toEqual([expect.not.stringContaining("folders"), true]);
  addFolder(1999);
  expect(await outcome()).toEqual([expect.stringContaining("more than 2000 folders"), false]);
});

test.each([16 * MIB, 16 * MIB + 1])("an agent file of %i bytes", async (size) => {
  const text = "---\nname: large\ndescription: d\n---\n".padEnd(size, "a line\n");
  const world = await cappedWorld({ files: { ".claude/agents/large.md": text } });
  const { stderr } = await world.print("--tools", "Agent");
  expect(stderr.includes("larger than 16 MiB")).toBe(size > 16 * MIB);
  expect(JSON.stringify(world.api.requests[0].tools).includes("- large: d")).toBe(size <= 16 * MIB);
});

test.each([30_000, 30_002])("a subagent's report of %i characters", async (size) => {
  const world = await cappedWorld({
    replies: [call("Agent", { prompt: "work" }), { text: "x".repeat(size), chunk: 1e6 }],
  });
  await world.print("--tools", "default,Agent");
  const half = "x".repeat(15_000);
  expect(world.api.results()[0].text).toBe(half + (size > 30_000 ? "\n[2 characters left out]\n" : "") + half);
});

test("memory takes an eighth of the window at most, and instructions half", async () => {
  const world = await cappedWorld();
  await world.print();
  const memory = /\/\S+MEMORY\.md/.exec(userText(world.api.requests[0]))[0];
  for (const more of [0, 1]) {
    writeFileSync(memory, "m".repeat(5000 + more));
    world.write({ "AGENTS.md": "i".repeat(20_000 + more) });
    const { stderr } = await world.print("--context-window=40000");
    const warnings = ["over the limit of 5,000 characters", "AGENTS.md was cut"].filter((text) =>
      stderr.includes(text),
    );
    expect(warnings).toHaveLength(2 * more);
  }
});

test("an MCP result has 10,000 characters, and 100 images, each made to fit", async () => {
  const image = (bytes) => ({ type: "image", mimeType: "image/png", data: bytes.toString("base64") });
  const contents = [
    [{ type: "text", text: "x".repeat(10_000) }],
    [{ type: "text", text: "x".repeat(10_001) }],
    many(101, () => image(PNG)),
    [image(drawPng(8001, 8))],
  ];
  const world = await cappedWorld();
  const files = contents.map((content, n) => [`${n}.json`, { content }]);
  world.write(Object.fromEntries(files));
  const calls = files.map(([name]) => ["mcp__s__stored", { path: world.path(name) }]);
  const flags = [mcpFlag({ s: stubServer({ tools: ["stored"] }) }), "--allowedTools=mcp__*"];
  const results = await runCalls(world, calls, flags, { env: { MCP_TIMEOUT: "50000" } });
  const [whole, cut, tooMany, wide] = results.map(({ text }) => text.split("\n"));
  const sent = "[image/png, 1x1]";
  expect(whole).toEqual(["x".repeat(10_000)]);
  expect(cut.at(-1)).toContain("The whole output (10,001 bytes)");
  expect(tooMany).toEqual([...many(101, () => sent), expect.stringContaining("Image 101 was left out")]);
  expect(wide.at(-1)).toContain("scaled from 8001x8 to 2000x2");
});
