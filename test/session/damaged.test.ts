import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { appendUser } from "../../src/agent/notes.js";
import { sentBody } from "../../src/inspect/data.js";
import { resumeSession } from "../../src/session/open.js";
import { modelRequest } from "../../src/session/request.js";
import { bash, call } from "../support/fake-api.js";
import { isSummaryRequest, textIn } from "../support/requests.js";
import { createWorld } from "../support/world.js";

/** A real log with every kind of record, and a way to open a copy of it and send the next request. */
async function recordedSession() {
  const twoCalls = [
    ["Write", { file_path: "é.txt", content: "😀".repeat(300) }],
    ["Nope", {}],
  ];
  const replies = [
    { thinking: "first", text: "Writing.", calls: twoCalls },
    { thinking: "second", redacted: true, ...bash("cat é.txt") },
    "Written.",
    { text: "cut", stop: "max_tokens", ...call("Read", { file_path: "é.txt" }) },
    { status: 403, message: "no" },
    "Undo this.",
    "The summary.",
    { thinking: "third", ...call("Read", { file_path: "é.txt" }) },
  ];
  const world = await createWorld({ replies });
  await world.repl(["one", "two", "three", "/undo", "y", "/rename test", "/compact", "four"]);
  expect(world.api.requests.filter(isSummaryRequest)).toHaveLength(1);

  async function sendAfterOpening(bytes) {
    const path = join(world.outside, "copy.jsonl");
    writeFileSync(path, bytes);
    const session = resumeSession(
      { home: world.outside, cwd: world.cwd, persist: false, warn() {} },
      { id: "x", path },
    );
    appendUser(session, "prompt", [{ type: "text", text: "go on" }]);
    const params = { model: "claude-sonnet-5-6", max_tokens: 100 };
    const request = session.append({ type: "request", params, dialect: { api: "messages" }, purpose: "turn" });
    const body = sentBody(modelRequest(request, session.chain()));
    const headers = { "anthropic-version": "2026-10-21" };
    const answer = await fetch(`${world.api.url}/v1/messages`, { method: "POST", headers, body: JSON.stringify(body) });
    return { body, error: (await answer.json()).error?.message };
  }
  return { log: readFileSync(world.sessionFiles()[0]), sendAfterOpening };
}

test("a log cut at any byte gives a request that the API accepts, and damage anywhere is survived", async () => {
  const { log, sendAfterOpening } = await recordedSession();
  const place = fc.nat(log.length);
  const lineEnds = [...log.keys()].filter((at) => log[at] === 0x0a);
  await fc.assert(
    fc.asyncProperty(place, async (end) => {
      const { body, error } = await sendAfterOpening(log.subarray(0, end));
      expect(error).toBeUndefined();
      expect(textIn(body)).toMatch(/go on$/);
    }),
    { seed: 1, numRuns: 200, examples: lineEnds.map((end) => [end]) },
  );

  // Each breaks the line that it falls in. A change that leaves a valid record cannot be told from the truth.
  const damage = fc.array(fc.tuple(place, fc.nat(400), fc.constantFrom("\n", "\0")));
  await fc.assert(
    fc.asyncProperty(damage, async (edits) => {
      const splice = (bytes, [at, length, text]) =>
        Buffer.concat([bytes.subarray(0, at), Buffer.from(text), bytes.subarray(at + length)]);
      const { error } = await sendAfterOpening(edits.reduce(splice, log));
      // Damage before a thinking block breaks its signature, which the loop repairs.
      expect(error ?? "thinking").toContain("thinking");
    }),
    { seed: 2, numRuns: 150 },
  );
});
