import { Stream } from "@anthropic-ai/sdk/core/streaming";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readEventStream } from "../../src/model/client/attempt.js";

const words = fc.array(fc.constantFrom("a", " ", ":", "é", "漢", "🙂", '{"x":1}'), { minLength: 1, maxLength: 6 });
const field = (name) =>
  fc.tuple(fc.constantFrom(":", ": "), words).map(([colon, parts]) => `${name}${colon}x${parts.join("")}`);
const line = fc.oneof(field("data"), field("event"), field("id"), field(""));
const event = fc.tuple(field("event"), fc.array(line, { maxLength: 3 })).map(([name, rest]) => [name, ...rest, ""]);
const stream = fc
  .tuple(
    fc.constantFrom("", "\uFEFF"),
    fc.array(event),
    fc.constantFrom("\n", "\r\n", "\r"),
    fc.constantFrom("", "data: cut"),
  )
  .map(([bom, events, end, tail]) => Buffer.from(bom + [...events.flat(), tail].join(end)));

test("a stream gives the events that the SDK's reader finds, with any line ending and wherever it is cut", async () => {
  let total = 0;
  const agrees = fc.asyncProperty(stream, fc.integer({ min: 1, max: 40 }), async (bytes, size) => {
    const expected = [];
    for await (const { event, data } of Stream.rawEvents(new Response(bytes))) if (data) expected.push([event, data]);

    async function* pieces() {
      for (let at = 0; at < bytes.length; at += size) {
        yield bytes.subarray(at, at + size);
        await new Promise(setImmediate);
      }
    }
    const found = [];
    await readEventStream(pieces(), { onEvent: (name, data) => data && found.push([name, data]) });
    expect(found).toEqual(expected);
    total += found.length;
  });
  await fc.assert(agrees, { seed: 1, numRuns: 300 });
  expect(total).toBeGreaterThan(300);
});
