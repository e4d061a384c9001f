// The manual's links lead somewhere, and its code runs as printed.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { call } from "./support/fake-api.js";
import { createWorld, testWith } from "./support/world.js";

const ROOT = resolve(import.meta.dirname, "..");
const PAGES = ["README.md", "CONTRIBUTING.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const text = (path) => readFileSync(resolve(ROOT, path), "utf8");
const firstScript = (page) => /```js\n(.*?)```/s.exec(text(page))[1];
const anchors = (path) =>
  Array.from(text(path).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link within the project has its target", () => {
  const links = PAGES.filter((page) => page.endsWith(".md")).flatMap((page) =>
    Array.from(text(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g), ([link, file, anchor]) => {
      const target = file ? resolve(ROOT, dirname(page), file) : resolve(ROOT, page);
      return { page, link, works: existsSync(target) && (!anchor || anchors(target).includes(anchor)) };
    }),
  );
  expect(links.length).toBeGreaterThan(50);
  expect(links.filter(({ works }) => !works)).toEqual([]);
});

test("the extension of CONTRIBUTING.md counts lines", async () => {
  const files = { "line-count.mjs": firstScript("CONTRIBUTING.md"), "a.txt": "one\ntwo\n" };
  const world = await createWorld({ replies: [call("LineCount", { file_path: "a.txt" })], files });
  mkdirSync(world.path("node_modules"));
  symlinkSync(ROOT, world.path("node_modules/minicoder"));
  symlinkSync(join(ROOT, "node_modules/zod"), world.path("node_modules/zod"));
  await world.print("--extension", "line-count.mjs");
  expect(world.api.results()).toEqual([{ text: "2 lines", isError: false }]);
});

testWith("git")("the extension of extensions.md adds a tool, a command and a guard", async () => {
  const commit = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first";
  const calls = [["Bash", { command: commit }], ["RecentCommits"], ["Bash", { command: "echo --force" }]];
  const world = await createWorld({ replies: [{ calls }], files: { "branch.mjs": firstScript("docs/extensions.md") } });
  await world.run(["-p", "/review", "--no-sandbox", "--extension", "branch.mjs"]);
  expect(JSON.stringify(world.api.requests[0].messages)).toContain("Review `git diff`.");
  const [, commits, forced] = world.api.results();
  expect([commits.text, forced.text]).toEqual([expect.stringMatching(/^\w+ first/), "Never force."]);
});
