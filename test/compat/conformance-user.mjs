// The "client" of a conformance scenario: a user at minicoder's prompt, who signs in when told to, at most twice.
// A request for the server's one tool stands in for the model, and a fetch for the browser.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const model = createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(404).end();
  const { messages, tools = [] } = await json(request);
  const name = tools.map((tool) => tool.function.name).find((each) => each.startsWith("mcp__"));
  const last = messages.at(-1);
  const isAnswer = last.role === "tool" || !name;
  const wantsLogin = !name || JSON.stringify(last).includes("/mcp login");
  const delta = isAnswer
    ? { content: wantsLogin ? "SIGN IN\n" : "FINISHED\n" }
    : { tool_calls: [{ index: 0, id: `call${messages.length}`, function: { name, arguments: "{}" } }] };
  const choices = [{ index: 0, delta, finish_reason: isAnswer ? "stop" : "tool_calls" }];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(`data: ${JSON.stringify({ id: "reply", choices })}\n\ndata: [DONE]\n\n`);
});
await once(model.listen(0, "127.0.0.1"), "listening");

const { client_id: clientId, client_secret: clientSecret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = { clientId, clientSecret, clientMetadataUrl: "https://conformance-test.local/client-metadata.json" };
const home = mkdtempSync(join(tmpdir(), "user-"));
const args = [
  new URL("../../dist/minicoder.cjs", import.meta.url).pathname,
  `--mcp-config=${JSON.stringify({ mcpServers: { s: { url: process.argv.at(-1), oauth } } })}`,
  `--base-url=http://127.0.0.1:${model.address().port}/v1`,
  ...["--api=chat", "--model=made-up", "--allowedTools=mcp__s", "--no-checkpoints", "--no-sandbox"],
];
const env = { PATH: process.env.PATH, HOME: home, BROWSER: "true", OPENAI_API_KEY: "made-up", MCP_TIMEOUT: "60000" };
const repl = spawn(process.execPath, args, { cwd: mkdtempSync(join(tmpdir(), "project-")), env });

let logins = 0;
function onLine(line) {
  console.log(line);
  const page = /http\S+code_challenge\S+/.exec(line)?.[0];
  if (page) fetch(page);
  else if (line.includes("Signed in")) repl.stdin.write("use the tool\n");
  else if (line.includes("SIGN IN") && logins++ < 2) repl.stdin.write("/mcp login s\n");
  else if (/SIGN IN|FINISHED|sign-in failed/.test(line)) repl.stdin.end();
}
for (const input of [repl.stdout, repl.stderr]) createInterface({ input }).on("line", onLine);
repl.stdin.write("use the tool\n");
const [code] = await once(repl, "close");
process.exit(code);
