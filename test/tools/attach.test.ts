import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { ok, PNG, refused, userText, write } from "../support/calls.js";
import { createWorld } from "../support/world.js";

test("@path attaches a file, an image or a folder's names, under the read policy", async () => {
  const files = {
    "a.txt": "one\r\ntwo\r\n",
    "dir/x.png": PNG,
    "dir/sub/y": "",
    ".env": "SECRET",
    "../outside/z": "SECRET",
  };
  const world = await createWorld({ files, replies: [{ calls: [write("a.txt", "new")] }] });
  symlinkSync("../outside/z", world.path("link"));
  const lines = ["see @a.txt @dir and @dir/x.png", "see @.env", "see @link"];
  const { stdout, stderr } = await world.repl(lines, ["--disallowedTools", "Read(.env)"]);

  const [first, second] = world.api.requests;
  expect(userText(first)).toContain('<attached path="a.txt">\n1→one\n2→two\n</attached>');
  expect(userText(first)).toContain('<attached path="dir">\nsub/\nx.png\n</attached>');
  expect(first.messages[0].content.filter(({ type }) => type === "image")).toHaveLength(1);
  expect(world.api.results(second)).toEqual([ok("Replaced")]);
  expect(JSON.stringify(world.api.requests)).not.toContain("SECRET");
  expect(stdout + stderr).toMatch(/Cannot attach \.env.*Cannot attach link/s);
});

test("an attachment that was undone no longer counts as read, nor its folder's instructions as sent", async () => {
  const files = { "sub/a": "one", "sub/b": "two", "sub/AGENTS.md": "RULE" };
  const world = await createWorld({ files, replies: ["seen", "seen again", { calls: [write("sub/a", "")] }] });
  await world.repl(["see @sub/a", "/undo", "y", "see @sub/b", "go"]);
  expect(JSON.stringify(world.api.requests.at(-1)).match(/1→\w+|RULE/g)).toEqual(["1→two", "RULE"]);
  expect(world.api.results()).toEqual([refused("you have not read it")]);
});
