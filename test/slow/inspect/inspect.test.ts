import { appendFileSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { PNG, read } from "../../support/calls.js";
import { call } from "../../support/fake-api.js";
import { createWorld, KEY } from "../../support/world.js";

const AGENTS = JSON.stringify({ helper: { description: "Helps", prompt: "Help." } });

async function bodies(world, ...args) {
  const { stdout, stderr } = await world.run(["inspect", "--json", ...args]);
  expect(stderr).toBe("");
  return stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

async function page(world, options) {
  const path = (await world.run(["inspect"], options)).stdout.trim();
  return { path, html: readFileSync(path, "utf8") };
}

test("--json is what the API accepted, through resume, a model switch, undo, compaction and subagents", async () => {
  const world = await createWorld({
    files: { "a.txt": "é\u009b😀\n".repeat(2000), "b.png": PNG },
    replies: [
      { thinking: "hm", calls: [read("a.txt"), read("b.png")] },
      { status: 529 },
      call("Agent", { prompt: "look", subagent_type: "helper" }),
      { calls: [read("a.txt")] },
      "the subagent's report",
      "first answer",
      { status: 403, message: "refused once" },
    ],
  });
  await world.repl(["one", "two"], ["--agents", AGENTS]);
  await world.repl(["/model opus", "undone", "/undo", "y", "three", "/compact", "four"], ["-c"]);

  const { requests, rejections } = world.api;
  expect(rejections).toEqual([]);
  expect(requests).toHaveLength(9);
  expect(new Set(requests.map(({ model }) => model)).size).toBe(2);
  expect(JSON.stringify(requests.at(-1))).not.toMatch(/undone|😀/);
  expect(await bodies(world)).toEqual(requests);
  expect((await world.run(["inspect", "--json"])).stdout).not.toContain("\u009b");
});

test("--json also matches at another vendor's endpoint, and in a damaged log", async () => {
  const world = await createWorld({ api: { foreign: true }, replies: [{ thinking: "hm", calls: [read("x")] }] });
  await world.print("--model", "local", "--context-window", "32000");
  appendFileSync(world.sessionFiles()[0], '{"type":"requ');
  expect(await bodies(world, "1")).toEqual(world.api.requests);
});

test("the page is private, holds no key, and cannot be ended by what was said", async () => {
  const [other, pasted] = ["made/up+secret-0123456789", `sk-ant-api03-${"x".repeat(30)}`];
  const env = { AWS_SECRET_ACCESS_KEY: other };
  const world = await createWorld({ replies: ["</script><script>alert(1)</script><!--"] });
  await world.run(["-p", `use ${KEY}, ${other} and ${pasted}`], { env });
  const { path, html } = await page(world, { env });
  const json = (await world.run(["inspect", "--json"], { env })).stdout;
  for (const key of [KEY, other, pasted]) expect(html + json).not.toContain(key);
  expect(html.match(/<\/script>|<!--/g)).toEqual(["</script>", "</script>"]);
  expect(html).toContain("default-src 'none'");
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("the page grows only as the history does", async () => {
  const world = await createWorld({ files: { a: "x".repeat(500) } });
  const sizes = [];
  for (const steps of [0, 10, 40]) {
    world.api.replies.push(...Array(steps).fill({ calls: [read("a")] }));
    await world.print();
    sizes.push((await page(world)).html.length);
  }
  const [empty, short, long] = sizes;
  expect((long - empty) / (short - empty)).toBeLessThan(4.1);
});

test("/inspect and --out write where they are told, but never over other work", async () => {
  const world = await createWorld({ files: { "main.c": "mine" } });
  const failure = async (...args) => {
    const { code, stderr } = await world.run(["inspect", ...args]);
    expect(code).toBe(1);
    return stderr;
  };
  expect(await failure()).toContain("No session has been saved");
  const { stdout, stderr } = await world.repl(["/inspect", "go", "/inspect main.c", "/inspect new/page.html"]);
  expect(stdout + stderr).toMatch(/no saved requests yet.*is not a page.*new\/page\.html/s);
  expect([world.read("main.c"), world.read("new/page.html").slice(0, 15)]).toEqual(["mine", "<!doctype html>"]);

  expect(await failure("nonesuch")).toContain("No session matches");
  expect(await failure("--json", "--out", world.sessionFiles()[0])).toContain("among the saved sessions");
  expect(await failure("--json", "--out", "no/folder")).toContain("Give --out another file");
  await world.run(["inspect", "--json", "--out", "bodies.jsonl"]);
  expect([JSON.parse(world.read("bodies.jsonl"))]).toEqual(world.api.requests);
});
