import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { edit, ok, read, refused, runCalls } from "../support/calls.js";
import { createWorld } from "../support/world.js";

const encoded = (encoding, text) => iconv.encode(text, encoding);
const bytes = (text) => Buffer.from(text, "latin1");

/** Each row is [before, [old, new, replaceAll?], after]. With a string in fourth place, the edit is refused with it. */
async function expectEdits(rows) {
  const names = Object.keys(rows);
  const world = await createWorld({ files: Object.fromEntries(names.map((name) => [name, rows[name][0]])) });
  const results = await runCalls(
    world,
    names.map((name) => edit(name, ...rows[name][1])),
  );
  for (const [index, name] of names.entries()) {
    const [before, , after, refusal] = rows[name];
    expect.soft(results[index], name).toEqual(refusal ? refused(refusal) : ok("Edited"));
    expect.soft(world.bytes(name).toString("latin1"), name).toBe(Buffer.from(after ?? before).toString("latin1"));
  }
}

test("line endings, BOMs and encodings are kept", () =>
  expectEdits({
    e1: ["a\r\nb\r\nc\r\n", ["a\nb", "a\nx\nb"], "a\r\nx\r\nb\r\nc\r\n"],
    "e1-crlf-given": ["a\r\nb\r\n", ["a\r\nb", "a\r\nx\r\nb"], "a\r\nx\r\nb\r\n"],
    "e1-last-line": ["a\r\nb", ["b", "b\nc"], "a\r\nb\r\nc"],
    "e1-cr-only": ["a\rb\r", ["a\nb", "a\nx\nb"], "a\rx\rb\r"],
    "e1-ending-itself": ["a\r\nb\r\n", ["\r\n", "\n", true], "a\nb\n"],
    e2: ["a\r\nb\nc\r\n", ["b", "B"], "a\r\nB\nc\r\n"],
    "e2-across": ["a\r\nb\nc\r\n", ["a\nb\nc", "A\nB\nC"], "A\r\nB\nC\r\n"],
    e3: ["\uFEFFone two", ["one", "1"], "\uFEFF1 two"],
    "e3-none": ["one two", ["one", "é"], "é two"],
    e4: [encoded("utf16le", "\uFEFFone\r\ntwo"), ["one", "ü😀"], encoded("utf16le", "\uFEFFü😀\r\ntwo")],
    "e4-be": [encoded("utf16be", "\uFEFFone two"), ["two", "2"], encoded("utf16be", "\uFEFFone 2")],
    "e4-bare": [encoded("utf16le", "one two"), ["two", "2"], encoded("utf16le", "one 2")],
    e5: [bytes("one\n\n\n\n\n\n\n\ncaf\xe9\n"), ["one", "1"], bytes("1\n\n\n\n\n\n\n\ncaf\xe9\n")],
    "e5-accent": [bytes("caf\xe9\n"), ["café", "thé €"], bytes("th\xe9 \x80\n")],
    "e5-damaged": [bytes("\xc3\xa9 \xc3\xa9 \xff x"), ["x", "ü"], bytes("\xc3\xa9 \xc3\xa9 \xff \xc3\xbc")],
    "e5-bom": [bytes("\xef\xbb\xbf\xe9 \xe9 x"), ["x", "ü"], bytes("\xef\xbb\xbf\xe9 \xe9 \xc3\xbc")],
    e6: [encoded("sjis", "// こんにちは\nx"), ["x", "表示"], encoded("sjis", "// こんにちは\n表示")],
    "e6-gbk": [encoded("gbk", "// 中文注释\nx"), ["x", "你好"], encoded("gbk", "// 中文注释\n你好")],
    "e6-trail-byte": [encoded("sjis", "表示です\\"), ["\\", "/", true], encoded("sjis", "表示です/")],
    "e6-no-room": [encoded("sjis", "// こんにちは\nx"), ["x", "😀"], undefined, "to be in Shift_JIS"],
    "one-nul": ['end = "\0"; x', ["x", "y"], 'end = "\0"; y'],
    e9: ["x", ["x", "echo $$ $& $' $1"], "echo $$ $& $' $1"],
    "e9-all": ["x x", ["x", "$$ $&", true], "$$ $& $$ $&"],
    e10: ["a\nb", ["b", "c"], "a\nc"],
    "e10-two": ["a\nb\n\n", ["b", "c"], "a\nc\n\n"],
    "half-a-pair": ["😀", ["\ud83d", "x"], undefined, "not found"],
  }));

test("a miss changes nothing, and says where to look and why", () =>
  expectEdits({
    e7: ["all:\n\tcc main.c\n", ["    cc main.c", "x"], undefined, "tabs where the other has spaces"],
    "e7-shown": ["all:\n\tcc main.c\n", ["    cc main.c", "x"], undefined, "2→\tcc main.c"],
    e8: ["a\nsay “hi”\n\n\nb — c  \n", ['say "hi"', "x"], undefined, "curly quotes"],
    "e8-accent": ["cafe\u0301\n", ["caf\xe9", "x"], undefined, "form of an accent"],
    numbered: ["a\nb\n", ["1→a\n2→b", "x"], undefined, "Leave out the line numbers"],
    similar: [`${"filler\n".repeat(50)}let total = sum(items);\n`, ["var total = sum(x)", "x"], undefined, "51→let"],
    "e14-empty": ["a", ["", "x"], undefined, "old_string is empty"],
    "e14-twice": ["x\ny\nx\n", ["x", "z"], undefined, "2 times in e14-twice, at lines 1, 3"],
    "e14-overlap": ["aaa", ["aa", "b"], undefined, "2 times"],
    same: ["a", ["a", "a"], undefined, "are the same"],
    binary: [Buffer.from("a\0\0\0b"), ["a", "x"], undefined, "binary file"],
  }));

test("the calls of one reply land in order", async () => {
  const world = await createWorld({ files: { "a.txt": "one\ntwo\n" } });
  const calls = [
    edit("a.txt", "one", "1"),
    edit("a.txt", "two", "2"),
    ["Bash", { command: "cat a.txt" }],
    read("a.txt"),
  ];
  expect(await runCalls(world, calls)).toEqual([ok("line 1"), ok("line 2"), ok("1\n2"), ok("1→1\n2→2")]);
});

test("an edit changes no byte outside its span, for any encoding and mix of line endings", async () => {
  const alphabets = {
    utf8: "é😀語\u0301\u2028",
    utf16le: "é😀語",
    utf16be: "é😀語",
    cp1252: "é€ü",
    cp1251: "мир",
    cp1253: "κόσ",
    sjis: "表示ソ",
    gbk: "中文乗",
    big5: "許功蓋",
    euckr: "안녕",
    eucjp: "日本",
  };
  const textOf = (characters) =>
    fc.string({ unit: fc.constantFrom(..."ab $\t", ...characters, "\n", "\r\n", "\r"), maxLength: 40 });
  const sample = fc.constantFrom(...Object.keys(alphabets)).chain((encoding) =>
    fc.record({
      encoding: fc.constant(encoding),
      bom:
        encoding === "utf8" ? fc.constantFrom("", "\uFEFF") : fc.constant(encoding.startsWith("utf") ? "\uFEFF" : ""),
      strayBytes: encoding === "utf8" ? fc.constantFrom("", "\xff", "\xe2\x82") : fc.constant(""),
      head: textOf(alphabets[encoding]),
      tail: textOf(alphabets[encoding]),
      ending: fc.constantFrom("\n", "\r\n"),
      added: fc.string({ unit: fc.constantFrom(..."xy$&\\\n"), maxLength: 8 }),
    }),
  );
  const cases = fc.sample(sample, { numRuns: 100, seed: 1 }).map(({ encoding, ...one }, index) => ({
    name: `${index}.${encoding}`,
    head: encoded(encoding, `${one.bom}${one.head} `),
    span: encoded(encoding, `FROM${one.ending}TO`),
    tail: Buffer.concat([encoded(encoding, ` ${one.tail}`), bytes(one.strayBytes)]),
    added: one.added,
    encoding,
  }));
  const files = Object.fromEntries(
    cases.map(({ name, head, span, tail }) => [name, Buffer.concat([head, span, tail])]),
  );
  const world = await createWorld({ files });
  const results = await runCalls(
    world,
    cases.map(({ name, added }) => edit(name, "FROM\nTO", added)),
  );
  for (const [index, { name, head, tail, added, encoding }] of cases.entries()) {
    const after = world.bytes(name);
    expect(results[index], name).toEqual(ok("Edited"));
    expect(after.subarray(0, head.length), name).toEqual(head);
    expect(after.subarray(-tail.length), name).toEqual(tail);
    const written = iconv.decode(after.subarray(head.length, -tail.length), encoding);
    expect(written.replaceAll("\r\n", "\n"), name).toBe(added);
  }
});
