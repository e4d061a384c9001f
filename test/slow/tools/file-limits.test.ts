import { truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { edit, ok, read, refused, runCalls, userText } from "../../support/calls.js";
import { drawPng } from "../../support/media.js";
import { createWorld } from "../../support/world.js";

const MIB = 2 ** 20;

test("Edit's limits on file size and replacements hold from both sides", async () => {
  const [most, tooMany] = ["x".repeat(100_000), "x".repeat(100_001)];
  const world = await createWorld({ files: { most, tooMany, largest: "x".repeat(9000), tooLarge: "x".repeat(9000) } });
  truncateSync(world.path("largest"), 64 * MIB);
  truncateSync(world.path("tooLarge"), 64 * MIB + 1);
  const calls = [edit("most", "x", "y", true), edit("tooMany", "x", "y", true)];
  expect(await runCalls(world, [...calls, edit("largest", "x", "y"), edit("tooLarge", "x", "y")])).toEqual([
    ok("100,000 replacements"),
    refused("limit of 100,000"),
    refused("1,000 or more times"),
    refused("64 MiB limit"),
  ]);
});

test("an image of 2 MiB is sent as it is, a larger one is shrunk, and one past 64 MiB is refused", async () => {
  const sizes = { a: 2 * MIB, b: 2 * MIB + 1, c: 64 * MIB + 1 };
  const files = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, drawPng(9, 9, { size })]));
  const [a, b, c] = await runCalls(await createWorld({ files }), [read("a"), read("b"), read("c")]);
  expect(a.text).toBe("image/png, 9x9, 2,097,152 bytes");
  expect([b, c]).toEqual([ok("was compressed"), refused("limit of 64 MiB")]);
});

test("a file reads the same whole and streamed, in any encoding and line ending", async () => {
  const line = (ending) => `${"é".repeat(100)}${ending}`;
  const files = {
    whole: "é\r\n".repeat(2 * MIB),
    streamed: `${"é\r\n".repeat(2 * MIB)}x`,
    wide: Buffer.from(`\uFEFF${line("\r\n").repeat(50_000)}x`, "utf16le"),
    mac: `${line("\r").repeat(50_000)}x`,
  };
  const calls = [2 * MIB, 2 * MIB, 50_000, 50_000].map((offset, at) => read(Object.keys(files)[at], { offset }));
  const results = await runCalls(await createWorld({ files }), calls);
  const last = `50000→${line("\n")}50001→x`;
  expect(results.map(({ text }) => text)).toEqual(["2097152→é", "2097152→é\n2097153→x", last, last]);
});

test("100 instruction files of up to 8 MiB are loaded, and no more", async () => {
  const names = Array.from({ length: 100 }, (_, at) => `${at + 2}.md`);
  const world = await createWorld({
    files: {
      ...Object.fromEntries(names.map((name) => [name, `in ${name}`])),
      "AGENTS.md": names.map((name) => `@${name}`).join("\n"),
      "2.md": "x".repeat(8 * MIB),
      "3.md": "y".repeat(8 * MIB + 1),
    },
  });
  const { stderr } = await world.print();
  expect(stderr.match(/(?<=Skipped the instructions in )\d+/g)).toEqual(["3"]);
  expect(stderr).toContain("Skipped the last 1 instruction file of AGENTS.md");
  expect(userText(world.api.requests[0])).toMatch(/xxx.*in 100\.md/s);
});
