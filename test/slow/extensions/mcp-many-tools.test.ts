import { expect, test } from "vitest";
import { usableTools } from "../../../src/extensions/mcp/tools.js";
import { mcpFlag, runAsHost, runCalls, stubServer, toolNames } from "../../support/extensions.js";
import { call } from "../../support/fake-api.js";
import { createWorld } from "../../support/world.js";

const ALLOW = "--allowedTools=mcp__*";
const patient = { env: { MCP_TIMEOUT: "50000" } };
const mcpNames = (body) => toolNames(body).filter((name) => name.startsWith("mcp__"));
const FIXED = ["mcp__search_tools", "mcp__call_tool"];
const record = (number) => `mcp__s__manage_record_number_${number}`;
const wrapped = (name, input = {}) => ["mcp__call_tool", { name, input }];
const big = (tools = []) => stubServer({ many: 400, pageSize: 100, tools });

test("400 tools cost their names, and the tools that are sent never change", async () => {
  const world = await createWorld();
  const flags = [mcpFlag({ s: big(["grow", "result"]) }), ALLOW, "--no-checkpoints", `--disallowedTools=${record(13)}`];
  const calls = [
    ["mcp__search_tools", { query: "topic77x" }],
    ["mcp__search_tools", { query: `select:${record(1)},manage_record_number_2` }],
    wrapped(record(77), { id: "5" }),
    [record(78), { id: 6 }],
    wrapped("mcp__s__result", { content: [], isError: true }),
    wrapped(record(13)),
    wrapped("grow"),
    // The server answers in order, so after these all pages of its new list are in.
    ...Array(6).fill(wrapped(record(1))),
  ];
  let texts = [];
  const keep = () => {
    texts = world.api.results().map(({ text }) => text);
  };
  world.api.replies.push({ calls }, keep, call(...wrapped("mcp__s__grown")));
  await world.repl(["one", "two"], flags, patient);
  expect(world.api.results()).toEqual([{ text: "grown {}", isError: false }]);
  await world.run(["-p", "three", "--continue", ...flags], patient);

  const { requests } = world.api;
  expect(JSON.stringify(requests[0]).length).toBeLessThan(25_000);
  expect(mcpNames(requests[0])).toEqual(FIXED);
  expect(JSON.stringify(requests[0]).match(/manage_record_number_\d+/g)).toHaveLength(399);
  expect(new Set(requests.map(({ tools }) => JSON.stringify(tools))).size).toBe(1);
  expect(requests.at(-1).messages[1].content[2].name).toBe("mcp__call_tool");
  expect(world.api.rejections).toEqual([]);
  expect(JSON.parse(texts[0])).toMatchObject({ name: record(77), input_schema: { properties: { id: {} } } });
  expect(texts[1].split("\n").map((line) => JSON.parse(line).name)).toEqual([record(1), record(2)]);
  expect(texts.slice(2, 4)).toEqual(['manage_record_number_77 {"id":5}', 'manage_record_number_78 {"id":6}']);
  expect(texts[4]).toContain("The input schema of this tool");
  expect(texts[5]).toContain("No single MCP tool is named");
});

test("rules, hooks, approvals and JSON output see the real tool", async () => {
  const hooks = { PreToolUse: [{ matcher: record(2), hooks: [{ type: "command", command: "cat >&2; exit 2" }] }] };
  const world = await createWorld();
  const flags = [mcpFlag({ s: big() }), `--allowedTools=${record(1)}`, `--settings=${JSON.stringify({ hooks })}`];
  const calls = [1, 2, 3].map((id) => wrapped(record(id), { id }));
  const { texts, stdout } = await runCalls(
    world,
    calls,
    [...flags, "--output-format=stream-json", "--verbose"],
    patient,
  );
  expect(texts[0]).toBe('manage_record_number_1 {"id":1}');
  expect(texts[1]).toContain('"tool_input":{"id":2}');
  expect(texts[2]).toMatch(/^Denied.*number_3/);
  expect(stdout).toContain(`"name":"${record(1)}","input":{"id":1}`);

  Object.assign(world.env, patient.env);
  world.api.replies.push({ calls: [calls[2]] });
  const asked = await runAsHost(world, flags, () => ({ behavior: "deny", message: "no" }));
  expect(asked).toMatchObject([{ tool_name: record(3), input: { id: 3 } }]);
});

test("a subagent that is given one deferred tool gets its schema, and no other tool", async () => {
  const world = await createWorld({ replies: [call("Agent", { prompt: "go", subagent_type: "clerk" })] });
  const agents = { clerk: { description: "files", prompt: "File it.", tools: [record(5)] } };
  await world.run(["-p", "go", mcpFlag({ s: big() }), `--agents=${JSON.stringify(agents)}`], patient);
  expect(toolNames(world.api.requests[1])).toEqual([record(5)]);
});

test("every page is read, a list without an end is named, and an entry's fields are honoured or named", async () => {
  const world = await createWorld();
  const servers = {
    s: { ...stubServer({ many: 500, pageSize: 5, tools: [] }), colour: "red" },
    loop: { ...stubServer({ endless: true, tools: ["echo", "pid"] }), alwaysLoad: true, excludeTools: ["pid"] },
  };
  const { stderr } = await world.run(["-p", "go", mcpFlag(servers)], patient);
  expect(JSON.stringify(world.api.requests[0]).match(/manage_record_number_\d+/g)).toHaveLength(500);
  expect(mcpNames(world.api.requests[0])).toEqual(["mcp__loop__echo", ...FIXED]);
  expect(stderr).toContain("loop: its list of tools does not end");
  world.env.MINICODER_HOME = world.outside;
  const told = await world.repl(["/exit"], [mcpFlag(servers)], patient);
  expect(told.stdout + told.stderr).toContain("ignores 1 thing");
});

test("an old draft's keywords are adapted wherever a schema can stand", () => {
  const old = { type: "array", items: [{ type: "string" }], required: true, minItems: "1" };
  const places = (schema) => ({
    definitions: { a: schema },
    patternProperties: { a: schema },
    additionalProperties: schema,
    properties: { a: { not: schema, prefixItems: [schema], additionalProperties: false } },
  });
  const [tool] = usableTools([{ name: "old", inputSchema: places(old) }], expect.unreachable);
  expect(tool.inputSchema).toEqual({ type: "object", ...places({ type: "array", items: {} }) });
});

test("a server's prompts are slash commands", async () => {
  const world = await createWorld();
  const prompts = [{ name: "review.pr", arguments: [{ name: "number", required: true }, { name: "focus" }] }];
  const flags = [mcpFlag({ s: stubServer({ prompts }) }), "--no-checkpoints"];
  const lines = ["/mcp__s__review_pr 12 the error paths", "/mcp__s__review_pr", "/mcp__s__other", "/help"];
  const { stdout, stderr } = await world.repl(lines, flags, patient);
  expect(stdout + stderr).toContain("This prompt needs number");
  expect(stdout).toContain("/mcp__s__review_pr <number> [focus]");
  await world.run(["-p", "/mcp__s__review_pr 7", ...flags], patient);
  expect(world.api.requests.map(({ messages }) => messages[0].content.at(-1).text)).toEqual([
    'review.pr {"number":"12","focus":"the error paths"}',
    'review.pr {"number":"7"}',
  ]);
});
