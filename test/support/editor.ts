// An editor for `minicoder acp`, as plain JSON-RPC, and a check of all that it is sent against the protocol's schema.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";

const { $schema, $defs } = createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new AjvJsonSchemaValidator();
const validators = new Map();

/** By the name of the definition that the schema gives for a method's request, notification or response. */
function faultIn(value, method, kinds) {
  const name = Object.keys($defs).find((each) => $defs[each]["x-method"] === method && kinds.test(each));
  if (!name) return `${method} is not in the protocol`;
  if (!validators.has(name)) {
    // Ajv would warn of each of the schema's number formats, such as "uint64".
    const schema = JSON.stringify({ $schema, $defs, $ref: `#/$defs/${name}` }).replace(
      /"format":"(u?int\d+|double)"/g,
      '"x-$1":1',
    );
    validators.set(name, ajv.getValidator(JSON.parse(schema)));
  }
  const { valid, errorMessage } = validators.get(name)(value);
  return valid ? undefined : `${name}: ${errorMessage} in ${JSON.stringify(value)}`;
}

/** What does not fit the schema among the messages `fromAgent`. Those `fromClient` say what each answer is to. */
export function schemaFaults(fromAgent, fromClient) {
  const methods = new Map(fromClient.filter(({ method }) => method).map(({ id, method }) => [id, method]));
  return fromAgent.flatMap(({ jsonrpc, id, method, params, result, error }) => {
    if (jsonrpc !== "2.0") return "not JSON-RPC 2.0";
    if (error) return Number.isInteger(error.code) && error.message ? [] : "a malformed error";
    return (
      (method ? faultIn(params, method, /(Request|Notification)$/) : faultIn(result, methods.get(id), /Response$/)) ??
      []
    );
  });
}

export const pick = (optionId) => ({ result: { outcome: { outcome: "selected", optionId } } });

/** `answers` are for the requests for permission, in order. One that is missing is never given. */
export async function startEditor(world, flags = [], answers = []) {
  const running = world.start(["acp", ...flags]);
  const sent = [];
  const received = [];
  const waiting = new Map();
  function send(message) {
    sent.push(message);
    running.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
  createInterface({ input: running.child.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    received.push(message);
    if (!message.method) waiting.get(message.id)?.(message.result ?? { error: message.error });
    else if ("id" in message && answers.length > 0) send({ id: message.id, ...answers.shift() });
  });
  function request(method, params) {
    const id = `editor-${sent.length}`;
    send({ id, method, params });
    return new Promise((resolve) => waiting.set(id, resolve));
  }
  const updates = (kind) =>
    received.flatMap(({ params }) => (params?.update?.sessionUpdate === kind ? params.update : []));

  return {
    running,
    received,
    request,
    updates,
    capabilities: await request("initialize", { protocolVersion: 2 }),
    open: (params = {}) => request("session/new", { cwd: world.cwd, mcpServers: [], ...params }),
    prompt: (sessionId, ...blocks) =>
      request("session/prompt", {
        sessionId,
        prompt: blocks.map((block) => (typeof block === "string" ? { type: "text", text: block } : block)),
      }),
    cancel: (sessionId) => send({ method: "session/cancel", params: { sessionId } }),
    said: (kind = "agent_message_chunk") =>
      updates(kind)
        .map(({ content }) => content.text)
        .join(""),
    asked: () => received.flatMap(({ method, params }) => (method === "session/request_permission" ? params : [])),
    /** Closes stdin, and gives the exit status and what did not fit the schema. */
    async leave() {
      running.child.stdin.end();
      return { code: (await running.done).code, faults: schemaFaults(received, sent) };
    },
  };
}
