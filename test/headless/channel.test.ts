import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UserError } from "../../src/base/errors.js";
import { Channel } from "../../src/frontends/headless/channel.js";

async function feed(chunks) {
  const [prompts, written] = [[], []];
  const listener = {
    onPrompt: (prompt) => prompts.push(prompt),
    onRequest: async (request) => (request ? {} : Promise.reject(new Error("no"))),
  };
  const channel = new Channel((message) => written.push(message));
  const fault = await channel.listen(Readable.from(chunks), listener).catch((error) => error);
  await new Promise(setImmediate);
  return { prompts, written, fault };
}
const userLine = (content) => JSON.stringify({ type: "user", message: { content } });

test("prompts arrive whole however the bytes are split, and every request is answered once", async () => {
  const property = fc.asyncProperty(
    fc.array(fc.tuple(fc.string({ unit: "binary" }), fc.jsonValue({ maxDepth: 1 })), { maxLength: 4 }),
    fc.integer({ min: 1, max: 40 }),
    fc.constantFrom("\n", "\r\n", '\n\n{"type":"keep_alive"}\n'),
    async (items, size, separator) => {
      const lines = items.flatMap(([text, request], index) => [
        userLine(text),
        JSON.stringify({ type: "control_request", request_id: `${index}`, request }),
      ]);
      const bytes = Buffer.from(lines.join(separator));
      const starts = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => index * size);
      const { prompts, written, fault } = await feed(starts.map((start) => bytes.subarray(start, start + size)));
      expect([prompts, fault]).toEqual([items.map(([text]) => text), undefined]);
      expect(written.map(({ response }) => response.request_id).sort()).toEqual(Object.keys(items));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("any other input is passed over or refused with its line number", async () => {
  const junk = fc.jsonValue({ maxDepth: 2 });
  const nearMiss = fc.record(
    {
      type: fc.constantFrom("user", "control_request", "control_response", "other"),
      request_id: fc.oneof(fc.string(), junk),
      request: junk,
      message: fc.oneof(junk, fc.record({ content: junk })),
      response: fc.oneof(junk, fc.record({ subtype: fc.string(), request_id: fc.string(), response: junk })),
    },
    { requiredKeys: ["type"] },
  );
  const line = fc.oneof(
    fc.uint8Array(),
    fc.oneof(junk, nearMiss).map((value) => JSON.stringify(value)),
  );
  const property = fc.asyncProperty(line, async (bad) => {
    const { prompts, fault } = await feed([Buffer.from(`${userLine("first")}\n`), Buffer.from(bad)]);
    expect(prompts[0]).toBe("first");
    if (fault) expect([fault instanceof UserError, /line [2-9] of stdin/.test(fault.message)]).toEqual([true, true]);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a line may be 32 MiB and no more", async () => {
  const line = Buffer.from(userLine("x").padEnd(32 * 1024 * 1024));
  expect(await feed([line, Buffer.from("\n")])).toMatchObject({ prompts: ["x"], fault: undefined });
  expect((await feed([line, Buffer.from(" \n")])).fault.message).toContain("32 MiB");
});
