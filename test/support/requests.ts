// Questions that tests ask about request bodies.
import { expect } from "vitest";

export const blocksIn = (body) => body.messages.flatMap((message) => message.content);

/** Everything that the model is told in the messages, as one text. */
export const textIn = (body) =>
  blocksIn(body)
    .map((block) => block.text ?? (typeof block.content === "string" ? block.content : JSON.stringify(block)))
    .join("\n");

export const isSummaryRequest = (body) => body.tools === undefined;

const unmarked = (value) => JSON.stringify(value, (key, field) => (key === "cache_control" ? undefined : field));

/** Tools, system prompt and blocks in the order that the cache reads them, without its markers. */
function prefixOf({ tools, system, messages }) {
  const blocks = messages.flatMap(({ role, content }) => content.map((block) => `${role} ${unmarked(block)}`));
  return [unmarked(tools), unmarked(system), ...blocks];
}

export function expectEachToExtendTheLast(bodies) {
  expect(bodies.length).toBeGreaterThan(1);
  const prefixes = bodies.map(prefixOf);
  for (let at = 1; at < prefixes.length; at++) {
    expect(prefixes[at].slice(0, prefixes[at - 1].length), `request ${at + 1}`).toEqual(prefixes[at - 1]);
  }
}
