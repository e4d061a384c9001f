// Seeded fuzzing of the three stream readers, and of the repair of a call's JSON. No socket is involved.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadWire } from "../../src/model/client/client.js";
import { parseInput, ReplyBuilder } from "../../src/model/client/reply.js";
import { CHAT } from "../support/fake-api-chat.js";
import { RESPONSES } from "../support/fake-api-responses.js";
import { checkRequest } from "../support/fake-api-rules.js";
import { MESSAGES_STREAM, replyBlocks } from "../support/fake-api-stream.js";
import { user } from "./ask.js";

const SERVERS = { messages: { ...MESSAGES_STREAM, check: checkRequest }, chat: CHAT, responses: RESPONSES };
const RUNS = { seed: 1, numRuns: 100, endOnFailure: true };
const seals = { of: () => "seal" };

const piece = fc.constantFrom("a", " ", '"', "\\", "\n", "\t", "{", "}", ",", ":", "😀", "é", "//");
const words = fc.array(piece, { maxLength: 12 }).map((pieces) => `w${pieces.join("")}`);
const calls = fc.array(fc.tuple(fc.constantFrom("Read", "Write"), fc.record({ a: words, b: fc.array(words) })), {
  maxLength: 3,
});
const scripts = fc.record({ thinking: words, text: words, calls, chunk: fc.integer({ min: 1, max: 30 }) });

function eventsOf(format, script) {
  const request = { model: "m", include: ["reasoning.encrypted_content"], stream_options: { include_usage: true } };
  const reply = {
    ...script,
    id: "1",
    blocks: replyBlocks(script, "1"),
    usage: { input: 9, output: 3 },
    request,
    seals,
  };
  const events = SERVERS[format].eventsOf(reply).flat();
  return JSON.parse(JSON.stringify(events.filter((event) => typeof event !== "string")));
}

/** The reply, or undefined if the stream did not reach its end. */
async function read(format, events) {
  const builder = new ReplyBuilder([], true, () => {});
  let isComplete = false;
  const reader = (await loadWire(format)).createReader(
    (event) => {
      builder.add(event);
      isComplete ||= event.type === "message_stop";
    },
    { max_output_tokens: 99 },
  );
  for (const event of events) if (!isComplete) reader.read(event);
  reader.end?.();
  return isComplete ? builder.finish(false) : undefined;
}

const callsIn = ({ content }) =>
  content.flatMap((block) => (block.type === "tool_use" ? [[block.name, block.input]] : []));

/** Every object in some JSON, the nested ones too. */
function objectsIn(value) {
  if (typeof value !== "object" || value === null) return [];
  return [...(Array.isArray(value) ? [] : [value]), ...Object.values(value).flatMap(objectsIn)];
}

describe.for(Object.keys(SERVERS))("%s", (format) => {
  test("a stream cut anywhere gives all of the reply or none of it", async () => {
    const property = fc.asyncProperty(scripts, fc.nat(), async (script, place) => {
      const events = eventsOf(format, script);
      const whole = await read(format, events);
      expect(whole.content.slice(0, 2)).toMatchObject([{ thinking: script.thinking }, { text: script.text }]);
      expect(callsIn(whole)).toEqual(script.calls);
      const cut = await read(format, events.slice(0, place % events.length));
      expect(cut?.content ?? whole.content).toEqual(whole.content);
    });
    await fc.assert(property, RUNS);
  });

  test("whatever fields are damaged, the reply can be sent back to the strict API", async () => {
    const odd = fc.oneof(fc.constantFrom(undefined, "", "\ud83d", "__proto__", -1), fc.jsonValue({ maxDepth: 1 }));
    let checked = 0;
    const property = fc.asyncProperty(scripts, fc.array(fc.tuple(fc.nat(), fc.nat(), odd)), async (script, damage) => {
      const events = eventsOf(format, script);
      // What a server seals, only it can check.
      const isSealed = (object) => ["reasoning", "summary_text"].includes(object.type);
      const objects = objectsIn(events).filter((object) => !isSealed(object));
      for (const [which, field, value] of damage) {
        const object = objects[which % objects.length];
        const names = Object.keys(object).filter((name) => format !== "responses" || name !== "id");
        object[names[field % names.length]] = value;
      }
      const reply = await read(format, events);
      if (!reply?.content.length) return;
      expect(Object.values(reply.usage).every((tokens) => Number.isInteger(tokens) && tokens >= 0)).toBe(true);
      const ids = reply.content.flatMap((block) => (block.type === "tool_use" ? [block.id] : []));
      const answers = ids.map((id) => ({ type: "tool_result", tool_use_id: id, content: "ok" }));
      const next = { role: "user", content: [...answers, ...user("more").content] };
      const messages = [user("go"), { role: "assistant", content: reply.content }, next];
      const request = { params: { model: "m", max_tokens: 99 }, prompt: { messages }, dialect: { api: format } };
      const body = JSON.stringify((await loadWire(format)).encode(request));
      SERVERS[format].check(body, { "anthropic-version": "1" }, {}, seals);
      checked++;
    });
    await fc.assert(property, RUNS);
    expect(checked).toBeGreaterThan(50);
  });
});

describe("the habits of other servers", () => {
  const chunk = (delta, finish_reason) => ({ choices: [{ delta, finish_reason }] });

  test("in Chat, calls stay apart however they are numbered, named and identified", async () => {
    const habits = fc.record({
      index: fc.constantFrom("counted", "zero", "absent"),
      id: fc.constantFrom("first", "every", "empty", "shared", "fresh"),
      repeatsName: fc.boolean(),
    });
    const property = fc.asyncProperty(calls, habits, async (made, { index, id, repeatsName }) => {
      // A new id with a name is a new call by any reading.
      fc.pre(!(id === "fresh" && repeatsName));
      const pieces = made.flatMap(([name, input], at) =>
        JSON.stringify(input)
          .match(/.{1,7}/gs)
          .map((json, part) => ({
            index: { counted: at, zero: 0 }[index],
            id: {
              first: part ? undefined : `c${at}`,
              every: `c${at}`,
              empty: "",
              shared: "c",
              fresh: `c${at}_${part}`,
            }[id],
            function: { name: part === 0 || repeatsName ? name : undefined, arguments: json },
          })),
      );
      const reply = await read("chat", [...pieces.map((each) => chunk({ tool_calls: [each] })), chunk({}, "stop")]);
      expect(callsIn(reply)).toEqual(made);
    });
    await fc.assert(property, RUNS);
  });

  test("in Chat, reasoning that comes after the calls still leads the reply, and an odd id is kept", async () => {
    const details = [{ type: "reasoning.encrypted", data: "x" }];
    const call = { id: "functions.Read:0", function: { name: "Read", arguments: { a: 1 } } };
    const reply = await read("chat", [chunk({ tool_calls: [call] }), chunk({ reasoning_details: details }, "stop")]);
    expect(reply.content).toMatchObject([
      { native: { reasoning_details: details } },
      { id: "functions_Read_0", input: { a: 1 }, native: { id: call.id } },
    ]);
  });

  test("in Responses, a reply that used up its cap is cut, whatever the server calls it", async () => {
    const events = eventsOf("responses", { text: "So far", calls: [["Write", ""]] });
    events.at(-1).response.usage.output_tokens = 99;
    expect(await read("responses", events)).toMatchObject({ stopReason: "max_tokens", content: [{ text: "So far" }] });
  });

  test("in Responses, any of the announcements, deltas, finished items and indexes may be missing", async () => {
    const lacks = fc.subarray([".added", ".delta", ".done", "output_index"]);
    const property = fc.asyncProperty(scripts, lacks, async (script, missing) => {
      const events = eventsOf("responses", script).filter(({ type }) => !missing.some((end) => type.endsWith(end)));
      if (missing.includes("output_index")) for (const event of events) delete event.output_index;
      const reply = await read("responses", events);
      expect(reply.content.slice(0, 2)).toMatchObject([{ thinking: script.thinking }, { text: script.text }]);
      expect(callsIn(reply)).toEqual(script.calls);
    });
    await fc.assert(property, RUNS);
  });
});

test("raw tabs and line breaks in a call's JSON are mended exactly, and no cut of it is", async () => {
  const property = fc.asyncProperty(fc.record({ a: words, b: fc.array(words) }), fc.nat(), async (input, place) => {
    const raw = JSON.stringify(input).replace(/\\./g, (pair) => ({ "\\t": "\t", "\\n": "\n" })[pair] ?? pair);
    expect(await parseInput(raw)).toEqual({ input });
    expect(await parseInput(raw.slice(0, 1 + (place % (raw.length - 1))))).toHaveProperty("fault");
  });
  await fc.assert(property, { ...RUNS, numRuns: 500 });
});
