// A scripted MCP server on stdio. Its one argument is JSON:
//   tools     what it lists, two to a page (default: echo). A tool's name picks its behaviour below; others echo.
//   many      lists this many more tools, with long descriptions      pageSize  tools to a page
//   prompts   what it lists as prompts. Each gives its name and arguments back.     endless   every page names a next one
//   silent    never answer          gate      answer nothing until this file exists
//   noisy     banners on stdout and 5 MB on stderr
//   stubborn  outlive its input and ignore SIGTERM
//   pidFile   where to write its own and its parent's process id      readyFile   written once it has listed its tools
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const options = JSON.parse(process.argv[2] ?? "{}");
const many = Array.from({ length: options.many ?? 0 }, (_, at) => ({
  name: `manage_record_number_${at}`,
  description: `Handles topic${at}x. ${"It has much to say. ".repeat(30)}`,
  inputSchema: { type: "object", properties: { id: { type: "integer" } } },
}));
const tools = (options.tools ?? ["echo"])
  .map((tool) => (typeof tool === "string" ? { name: tool, inputSchema: { type: "object" } } : tool))
  .concat(many);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const text = (value) => ({ content: [{ type: "text", text: value }] });

const behaviours = {
  big: ({ size }) => text(`START${"x".repeat(size)}END`),
  die: () => process.stderr.write("out of cheese\n", () => process.exit(3)) && undefined,
  hang: () => undefined,
  result: (result) => result,
  stored: ({ path }) => JSON.parse(readFileSync(path, "utf8")),
  env: ({ names }) => text(names.map((name) => process.env[name] ?? "unset").join(" ")),
  pid: () => text(String(process.pid)),
  write({ path }) {
    writeFileSync(path, "written");
    return text("written");
  },
  grow() {
    tools.push({ name: "grown", inputSchema: { type: "object" } });
    send({ method: "notifications/tools/list_changed" });
    return text("grew");
  },
};
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true }, prompts: options.prompts && {} },
    serverInfo: { name: "stub", version: "1" },
    instructions: options.instructions,
  }),
  "tools/list"({ cursor = "0" } = {}) {
    const { pageSize = 2, endless } = options;
    if (endless) return { tools, nextCursor: "again" };
    const next = Number(cursor) + pageSize;
    if (options.readyFile) setImmediate(writeFileSync, options.readyFile, "");
    return { tools: tools.slice(next - pageSize, next), nextCursor: next < tools.length ? String(next) : undefined };
  },
  "prompts/list": () => ({ prompts: options.prompts }),
  "prompts/get": ({ name, arguments: given }) => ({
    messages: [{ role: "user", content: { type: "text", text: `${name} ${JSON.stringify(given)}` } }],
  }),
  "tools/call": ({ name, arguments: input }) =>
    name in behaviours ? behaviours[name](input) : text(`${name} ${JSON.stringify(input)}`),
};

if (options.pidFile) writeFileSync(options.pidFile, `${process.pid} ${process.ppid}`);
if (options.stubborn) {
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
}
if (options.noisy) {
  process.stdout.write('Welcome!\n\n{"level":"info"}\n[1, 2\n');
  await new Promise((written) => process.stderr.write("log line\n".repeat(560_000), written));
}
while (options.gate && !existsSync(options.gate)) await sleep(15);
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const result = options.silent ? undefined : methods[method]?.(params);
  if (result) send({ id, result });
}
