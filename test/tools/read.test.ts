import { execFileSync } from "node:child_process";
import { readFileSync, truncateSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Pager } from "../../src/tools/pager.js";
import { ok, PNG, read, refused, runCalls } from "../support/calls.js";
import { createWorld } from "../support/world.js";

const MIB = 2 ** 20;
const lines = (count) => Array.from({ length: count }, (_, at) => `line ${at + 1}\n`).join("");
const png = (width) => {
  const image = Buffer.from(PNG);
  image.writeUInt32BE(width, 16);
  return image;
};
const imagesIn = (body) =>
  body.messages.at(-1).content.map(({ content }) => content?.find?.(({ type }) => type === "image")?.source.media_type);

test("any size of file is paged, in flat memory", async () => {
  const world = await createWorld({
    files: {
      "huge.log": lines(5000),
      "one-line.json": `"${"😀0123456789".repeat(360_000)}"`,
      most: lines(2000),
      more: lines(2001),
    },
  });
  // Sparse, so its last line is a gigabyte of NULs that takes no room on disk.
  truncateSync(world.path("huge.log"), 1024 * MIB);
  const calls = [
    read("huge.log", { offset: 100, limit: 20 }),
    read("huge.log"),
    read("one-line.json"),
    read("one-line.json", { char_offset: 4_319_995 }),
    read("most"),
    read("more", { limit: 5000 }),
    read("most", { offset: 2001 }),
  ];
  let peakKib = 0;
  world.api.replies.push({ calls }, () => {
    if (process.platform === "linux") peakKib = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(status, "utf8"))[1]);
  });
  const running = world.start(["-p", "go"], { input: "" });
  const status = `/proc/${running.child.pid}/status`;
  await running.done;

  const [range, start, slice, end, most, more, past] = world.api.results().map(({ text }) => text);
  expect(range).toMatch(/^100→line 100\n.*119→line 119\n\[Lines 100-119. Continue with offset=120.\]$/s);
  expect(start).toMatch(/Continue with offset=2001.\]$/);
  expect(slice).toMatch(/^1→"😀.*Continue with offset=1, char_offset=49\d{3}.\]$/s);
  expect(slice.length).toBeLessThanOrEqual(50_000);
  expect(end).toBe('1→456789"');
  expect(most).toMatch(/2000→line 2000$/);
  expect(more).toMatch(/2000→line 2000\n\[Lines 1-2000 of 2,001. Continue with offset=2001.\]$/);
  expect(past).toContain("only 2,000 lines");
  expect(peakKib).toBeLessThan(200 * 1024);
});

test("what is not a text file is named, and so is another spelling", async () => {
  const world = await createWorld({
    files: {
      "a.zip": Buffer.from("PK\x03\x04\x14\0\0\0\x08\0secret", "latin1"),
      nul: Buffer.alloc(4096),
      "dir/empty": "",
      "bom.txt": "\uFEFFa\r\n\tb\r\n",
      "Shot 9.41\u202fAM.txt": "narrow",
      "cafe\u0301/menu": "decomposed",
      "a b": "exact",
      "a\xa0b": "twin",
      "Notes.md": "",
    },
  });
  execFileSync("mkfifo", [world.path("pipe")]);
  const expected = {
    "a.zip": ok("A binary file of 16 bytes"),
    nul: ok("A binary file of 4,096 bytes"),
    pipe: refused("is a named pipe"),
    dir: refused("is a directory"),
    "/dev/zero": refused("is a device"),
    "dir/empty": ok("The file is empty"),
    "bom.txt": { isError: false, text: "1→a\n2→\tb" },
    "Shot 9.41 AM.txt": ok("1→narrow\n[On disk the name is spelled Shot 9.41\\u202fAM.txt]"),
    "caf\xe9/menu": ok("decomposed"),
    "a b": { isError: false, text: "1→exact" },
    "notes.txt": refused("Did you mean Notes.md?"),
  };
  const calls = Object.keys(expected).map((name) => read(name));
  expect(await runCalls(world, calls, ["--allowedTools", "Read(//dev/zero)"])).toEqual(Object.values(expected));
});

test("an image is known by its content, and sent only within the API's limits", async () => {
  const jpeg = Buffer.from("ffd8ffe000084a4649460000ffc0000b080001000101011100ffd9", "hex");
  const gif = Buffer.from("R0lGODlhAQABAIAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==", "base64");
  const webp = Buffer.from("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==", "base64");
  const rows = [
    ["<html>", ok("1→<html>")],
    ["", ok("empty")],
    [PNG.subarray(0, 40), ok("binary file")],
    [jpeg, ok("1x1"), "image/jpeg"],
    [gif, ok("1x1"), "image/gif"],
    [webp, ok("1x1"), "image/webp"],
    [png(2000), ok("2000x1"), "image/png"],
    [png(2001), ok("left out: it is damaged")],
    [png(64_000_001), ok("over 64,000,000 pixels")],
  ];
  const world = await createWorld({ files: Object.fromEntries(rows.map(([bytes], at) => [`${at}.png`, bytes])) });
  const results = await runCalls(
    world,
    rows.map((_, at) => read(`${at}.png`)),
  );
  expect(results).toEqual(rows.map((row) => row[1]));
  expect(imagesIn(world.api.requests.at(-1))).toEqual(rows.map((row) => row[2]));
});

test("an image that the API rejects becomes a note, and the session goes on", async () => {
  const reject = (body) => (JSON.stringify(body).includes('"type":"image"') ? "Could not process image" : undefined);
  const world = await createWorld({ files: { "a.png": PNG }, replies: [{ calls: [read("a.png")] }], api: { reject } });
  const first = await world.print();
  expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining("a note in place of each image") });
  expect(world.api.results()).toEqual([ok("An image was here")]);
  expect((await world.print("-c")).code).toBe(0);
  expect(world.api.rejections).toHaveLength(2);
});

test("following each page's directions gives the whole text once, however it arrives", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "😀", "\n", "long ".repeat(6)), maxLength: 40 });
  const [limit, size] = [5, 30].map((max) => fc.integer({ min: 1, max }));
  const maxCharacters = fc.integer({ min: 0, max: 80 });
  const property = fc.property(text, limit, maxCharacters, size, (text, limit, maxCharacters, size) => {
    let whole = "";
    for (let next = { offset: 1, charOffset: 0 }; next; ) {
      const pager = new Pager({ ...next, limit, maxCharacters });
      for (let at = 0; at < text.length; at += size) pager.take(text.slice(at, at + size));
      const shown = text.slice(...pager.range);
      expect(pager.lines.join("\n")).toBe(shown.replace(/\n$/, ""));
      expect(shown.isWellFormed()).toBe(true);
      expect(pager.next).not.toEqual(next);
      whole += shown;
      next = pager.next;
    }
    expect(whole).toBe(text);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
