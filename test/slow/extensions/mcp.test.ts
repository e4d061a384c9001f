import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text as readBody } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { toolSchema } from "../../../src/agent/calls/tool-schema.js";
import { toolName, usableTools } from "../../../src/extensions/mcp/tools.js";
import { MCP_STUB, mcpFlag, runCalls, serve, stubServer, toolNames } from "../../support/extensions.js";
import { call } from "../../support/fake-api.js";
import { createWorld, isAlive, KEY, testWith, until } from "../../support/world.js";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const ALLOW = "--allowedTools=mcp__*";
/** On a loaded machine a healthy server may need longer than the usual wait. */
const patient = { env: { MCP_TIMEOUT: "50000" } };
const mcpNames = (body) => toolNames(body).filter((name) => name.startsWith("mcp__"));

test("silent and broken servers are named and block nothing; a late one joins at /mcp reload", async () => {
  const world = await createWorld({ replies: ["first", call("mcp__late__echo", { a: 1 }), "second"] });
  const [gate, readyFile] = ["gate", "ready"].map((name) => join(world.outside, name));
  const servers = {
    silent: stubServer({ silent: true }),
    missing: { command: "no-such-program" },
    unset: { command: "node", args: [`\${NO_SUCH_VARIABLE}`] },
    odd: { type: "pigeon" },
    off: { ...stubServer(), disabled: true },
    late: stubServer({ gate, readyFile, instructions: "Echo gently." }),
  };
  const repl = world.start([mcpFlag(servers), ALLOW, "--no-checkpoints"], { env: { MCP_TIMEOUT: "50" } });
  const output = () => repl.stdout + repl.stderr;
  const type = (line) => repl.child.stdin.write(`${line}\n`);
  type("hello");
  await until(() => output().includes("first"));
  expect(mcpNames(world.api.requests[0])).toEqual([]);

  writeFileSync(gate, "");
  await until(() => existsSync(readyFile) && output().includes("missing failed"));
  repl.child.stdin.end("/mcp reload\nagain\n");
  await repl.done;
  expect(world.api.results()).toEqual([{ text: 'echo {"a":1}', isError: false }]);
  expect(JSON.stringify(world.api.requests.at(-1)).match(/Echo gently/g)).toHaveLength(1);
  expect(output()).toMatch(/MCP server silent has not answered in [\d.]+ s/);
  expect(output()).toMatch(/MCP server missing failed: .*no-such-program.*not found/);
  expect(output()).toContain("MCP server unset failed: the variable NO_SUCH_VARIABLE is not set");
  expect(output()).toContain('MCP server odd failed: its entry needs a "command"');
  expect(output()).toMatch(/late +1 +connected/);
  expect(output()).toMatch(/silent +0 +pending/);
  expect(output()).not.toMatch(/^\s*off /m);
});

for (const ending of ["exit", "SIGKILL"]) {
  testWith("ps")(`a stubborn server and its wrapper end with the agent: ${ending}`, async () => {
    const world = await createWorld({
      replies: [ending === "exit" ? "done" : { text: "wait", hang: true }],
      files: { "wrapper.sh": 'trap "" TERM\n"$@"\necho never' },
    });
    const pidFile = join(world.outside, "pids");
    const args = ["wrapper.sh", process.execPath, MCP_STUB, JSON.stringify({ stubborn: true, pidFile })];
    const running = world.start(["-p", "go", mcpFlag({ s: { command: "sh", args } })], { input: "", ...patient });
    await until(() => world.api.requests.length > 0);
    expect(mcpNames(world.api.requests[0])).toEqual(["mcp__s__echo"]);
    if (ending !== "exit") running.child.kill(ending);
    await running.done;
    const pids = readFileSync(pidFile, "utf8").split(" ");
    expect(pids).toHaveLength(2);
    await until(() => !pids.some(isAlive));
  });
}

test("odd names and schemas are adapted, or that tool alone is skipped", async () => {
  const long = "l".repeat(150);
  const field = (name) => ({ properties: { [name]: { type: "string" } }, required: [name] });
  const tools = [
    ...["a.b", "a_b", `${long}1`, `${long}2`, "a_b"],
    { name: "union", inputSchema: { oneOf: [field("x"), field("y")] } },
    { name: "draft3", description: "\ud83d", inputSchema: { properties: { n: { type: "int", required: true } } } },
    { name: "bad_field", inputSchema: { type: "object", properties: { "a b": {} } } },
    { name: "not_object", inputSchema: { type: "string" } },
    null,
  ];
  const world = await createWorld({ replies: [(body) => ({ calls: mcpNames(body).map((name) => [name, {}]) })] });
  const { stderr } = await world.run(["-p", "go", mcpFlag({ "my.server": stubServer({ tools }) }), ALLOW], patient);
  expect(world.api.rejections).toEqual([]);
  const reached = world.api.results().map(({ text }) => text.split(" ")[0]);
  expect(reached).toEqual(["a.b", "a_b", "bad_field", "draft3", `${long}1`, `${long}2`, "union"]);
  const schema = (name) => world.api.requests[0].tools.find((tool) => tool.name.endsWith(name)).input_schema;
  expect(Object.keys(schema("mcp__my_server__union").properties)).toEqual(["x", "y"]);
  expect(schema("draft3")).toEqual({ type: "object", properties: { n: {} } });
  expect(stderr.match(/(?<=skipped the tool )\w+/g)).toEqual(["not_object", "without"]);
});

test("any list gives valid, unique names and an object schema", () => {
  const name = fc.oneof(fc.string({ unit: "binary", maxLength: 80 }), fc.constantFrom("a.b", "a_b", "a b"));
  const key = fc.constantFrom("type", "properties", "required", "oneOf", "anyOf", "allOf", "items", "x");
  const tool = fc.record({ name, inputSchema: fc.object({ key, maxDepth: 3 }) });
  const property = fc.property(fc.array(fc.oneof(tool, fc.jsonValue())), (listed) => {
    const taken = new Set();
    const tools = usableTools(listed, () => {});
    for (const { name, inputSchema: jsonSchema } of tools) {
      const inputSchema = toolSchema({ jsonSchema }).input_schema;
      expect(toolName("s", name, taken)).toMatch(/^mcp__s__[\w-]{1,56}$/);
      expect(inputSchema.type).toBe("object");
      expect(inputSchema.oneOf ?? inputSchema.anyOf ?? inputSchema.allOf).toBeUndefined();
      expect(Array.isArray(inputSchema.required ?? [])).toBe(true);
    }
    expect(taken.size).toBe(tools.length);
  });
  fc.assert(property, { seed: 6 });
});

test("noise, a 10 MB result, every kind of content, death during a call, and the restart", async () => {
  const world = await createWorld();
  const tools = ["big", "result", "env", "die", "echo"];
  const env = { GIVEN: `\${HOME}:\${ABSENT:-fallback}`, NUMBER: 7 };
  const servers = { s: { ...stubServer({ tools, noisy: true, instructions: "Count first." }), env } };
  const content = [
    { type: "image", data: PNG, mimeType: "image/jpeg" },
    { type: "image", data: "aGk=", mimeType: "image/png" },
    { type: "resource", resource: { uri: "note://1", text: "a note" } },
    { type: "resource_link", uri: "note://2", name: "more" },
  ];
  const calls = [
    ["mcp__s__big", { size: 10_000_000 }],
    ["mcp__s__result", { content }],
    ["mcp__s__result", { content: [], structuredContent: { n: 1 }, isError: true }],
    ["mcp__s__env", { names: ["GIVEN", "NUMBER", "ANTHROPIC_API_KEY"] }],
    ["mcp__s__die"],
    ["mcp__s__echo"],
  ];
  let spilled = "";
  world.api.replies.push({ calls }, () => {
    spilled = readFileSync(/is in (\S+\.txt)/.exec(world.api.results()[0].text)[1], "utf8");
  });
  await world.run(["-p", "go", mcpFlag(servers), ALLOW], patient);
  const [big, mixed, structured, variables, dying, restarted] = world.api.results();
  expect(big.text).toMatch(/^STARTx+\n\[[\d,]+ \w+ left out\]\nx+END\n/);
  expect(big.text.length).toBeLessThan(10_500);
  expect(spilled).toHaveLength(10_000_008);
  expect(mixed.text).toBe("[image/png, 1x1]\n[image/png, 2 bytes, left out]\nnote://1\na note\n[more](note://2)");
  expect(JSON.stringify(world.api.requests[1])).toContain(`"media_type":"image/png","data":"${PNG}"`);
  expect(structured).toEqual({ text: '{"n":1}', isError: true });
  expect(variables.text).toBe(`${world.home}:fallback 7 unset`);
  expect(dying.text).toMatch(/exited with code 3: .*out of cheese.*next call connects again/);
  expect(restarted).toEqual({ text: "echo {}", isError: false });
  expect(mcpNames(world.api.requests[1])).toEqual(mcpNames(world.api.requests[0]));
  expect(JSON.stringify(world.api.requests[0].messages[0])).toContain("Count first.");
});

test("a call needs approval and has a deadline", async () => {
  const world = await createWorld();
  const servers = { a: stubServer({ tools: ["hang", "echo"] }) };
  const flags = [mcpFlag(servers), "--allowedTools=mcp__a__hang"];
  const env = { ...patient.env, MCP_TOOL_TIMEOUT: "100" };
  const slow = await runCalls(world, [["mcp__a__echo"], ["mcp__a__hang"]], flags, { env });
  expect(slow.texts[0]).toMatch(/^Denied.*--allowedTools mcp__a__echo/);
  expect(slow.texts[1]).toContain("did not answer within 0.1 s");
});

test("the tools keep their order whoever is ready first, after a restart, and until /new", async () => {
  const world = await createWorld();
  const servers = (first, second) => {
    const file = join(world.outside, first);
    const tools = first === "a" ? ["pid", "grow"] : ["grow", "pid"];
    return mcpFlag({ [second]: stubServer({ tools, gate: file }), [first]: stubServer({ tools, readyFile: file }) });
  };
  await world.run(["-p", "go", servers("a", "b")], patient);
  const pids = [];
  const notePid = () => void pids.push(world.api.results()[0].text);
  world.api.replies.push(call("mcp__a__pid"), notePid, call("mcp__a__pid"), notePid, call("mcp__b__grow"));
  // The server answers in order, so after two more calls both pages of its new list are in.
  world.api.replies.push({ calls: [["mcp__b__pid"], ["mcp__b__pid"]] });
  const lines = ["one", "/mcp reload a", "two", "three", "four", "/new", "five"];
  await world.repl(lines, [servers("b", "a"), ALLOW, "--no-checkpoints"], patient);

  const { requests } = world.api;
  expect(mcpNames(requests[0])).toEqual(["mcp__a__grow", "mcp__a__pid", "mcp__b__grow", "mcp__b__pid"]);
  expect(new Set(requests.slice(0, -1).map(({ tools }) => JSON.stringify(tools))).size).toBe(1);
  expect(new Set(pids.map(Number).filter(Boolean)).size).toBe(2);
  expect(mcpNames(requests.at(-1))).toContain("mcp__b__grown");
});

testWith("bwrap")("a project's server runs in the sandbox, and cannot ask for the key", async () => {
  const server = { command: process.execPath, args: ["stub.mjs", JSON.stringify({ tools: ["write"] })] };
  const greedy = { ...server, env: { K: `\${ANTHROPIC_API_KEY}` } };
  const files = { "stub.mjs": readFileSync(MCP_STUB), ".mcp.json": { mcpServers: { inside: server, greedy } } };
  const world = await createWorld({ files });
  const escaped = join(world.outside, "escaped");
  const calls = ["made", escaped].map((path) => ["mcp__inside__write", { path }]);
  const { stderr } = await runCalls(world, calls, ["--trust", ALLOW], patient);
  expect([world.exists("made"), existsSync(escaped)]).toEqual([true, false]);
  expect(stderr).toContain("greedy failed: a project's server may not have the key");
});

test("an entry of the wrong shape in .mcp.json fails alone, and the warning names the field", async () => {
  const good = { command: process.execPath, args: ["stub.mjs", "{}"] };
  const mcpServers = {
    good,
    words: { command: "node", args: "a b" },
    bare: "node server.js",
    off: { args: 1, disabled: true },
  };
  const world = await createWorld({ files: { "stub.mjs": readFileSync(MCP_STUB), ".mcp.json": { mcpServers } } });
  const { stderr } = await runCalls(world, [["mcp__good__echo", { a: 1 }]], ["--trust", ALLOW], patient);
  expect(world.api.results()[0].isError).toBe(false);
  expect(stderr).toMatch(/words failed: its entry .* \(args: .*expected array.*Fix it and start again/);
  expect(stderr).toMatch(/bare failed: its entry .* \(.*expected object/);
  expect(stderr).not.toContain("off failed");
});

test("HTTP: headers are sent, and a refusal, a broken stream and a session that is lost twice are errors at once", async () => {
  const server = await serve(async (request, response) => {
    if (request.headers.authorization !== "Bearer made-up") return response.writeHead(401).end();
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = JSON.parse(await readBody(request));
    if (id === undefined) return response.writeHead(202).end();
    if (params?.name === "forget") return response.writeHead(404).end("no such session");
    response.writeHead(200, { "content-type": "text/event-stream", "mcp-session-id": "one" });
    if (params?.name === "drop") return response.write(": working\n\n", () => response.destroy());
    const result = {
      initialize: { ...params, capabilities: { tools: {} }, serverInfo: { name: "stub", version: "1" } },
      "tools/list": { tools: ["echo", "drop", "forget"].map((name) => ({ name })) },
      "tools/call": { content: [{ type: "text", text: "pong" }] },
    }[method];
    response.end(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result })}\n\n`);
  });
  const world = await createWorld();
  const servers = {
    web: { type: "http", url: server.url, headers: { Authorization: `Bearer \${TOKEN}` } },
    locked: { url: server.url, headers: { authorization: "Bearer wrong" } },
  };
  const calls = ["echo", "drop", "echo", "forget"].map((name) => [`mcp__web__${name}`]);
  const env = { ...patient.env, TOKEN: "made-up" };
  const { texts, stderr } = await runCalls(world, calls, [mcpFlag(servers), ALLOW], { env });
  expect(texts).toEqual([
    "pong",
    expect.stringContaining("closed before the answer"),
    "pong",
    expect.stringMatching(/HTTP 404.*connects again/),
  ]);
  expect(stderr).toMatch(/locked failed: HTTP 401; check the token in "headers"/);
  expect(server.seen.map(({ method }) => method)).toContain("DELETE");
  expect(JSON.stringify(server.seen)).not.toContain(KEY);
});
