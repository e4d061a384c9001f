import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { launchBrowser } from "../../support/browser.js";
import { edit, PNG, read } from "../../support/calls.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, testWith } from "../../support/world.js";

const MARKUP = '</script><img src="data:," onerror="document.title=1"><b id="planted">bold</b>';
const AGENTS = JSON.stringify({ helper: { description: "Helps", prompt: "Help." } });

const HEBREW = "תקן את החישוב של המע״מ בקובץ cart.js, בבקשה!";
const DEEP = "packages/storefront/src/features/checkout/components/summary/price-breakdown.js";
const SECRETS = { DB_PASSWORD: "Tr0ub4dor&3", MY_SECRET: "twelve-chars", STRIPE_KEYS: "made_up_first_1,made_up_2nd_2" };
const ORIGINAL = "11111111-0000-4000-8000-000000000000";
const pageTest = testWith("chromium");

// The tests share one browser, and the pages of one long session.
const scratch = mkdtempSync(join(tmpdir(), "minicoder-test-"));
let browser: Browser | undefined;
let longSession: ReturnType<typeof makeLongSession> | undefined;
afterAll(async () => {
  await browser?.close();
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
});

async function openPage(url) {
  browser ??= await launchBrowser(scratch);
  const page = await browser.newPage({
    viewport: { width: 1280, height: 900 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const faults = [];
  const fetched = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => fetched.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return {
    page,
    fetched,
    text: (selector) => page.locator(selector).innerText(),
    rows: async () => (await page.locator("nav .row").allInnerTexts()).map((row) => row.replace(/\s+/g, " ")),
    open: async (index) => {
      await page.locator("nav .row").nth(index).click();
      await page.locator("h2", { hasText: `Request ${index + 1}` }).waitFor();
    },
    total: (label) => page.locator(".totals div", { hasText: label }).locator("dd").innerText(),
  };
}

pageTest("the page shows each request as it was sent, and says why the cache missed", async () => {
  const world = await createWorld({
    files: { "AGENTS.md": MARKUP, "a.txt": `${MARKUP}\n${"wide".repeat(2000)}`, "b.png": PNG },
    replies: [
      { thinking: MARKUP, text: MARKUP, calls: [read("a.txt"), read("b.png")] },
      call("Agent", { prompt: "look around", subagent_type: "helper" }),
      "the subagent's report",
    ],
  });
  await world.repl([`say ${MARKUP}`, "/model opus", "again"], ["--agents", AGENTS]);
  await world.print("-c", "--agents", AGENTS, "--append-system-prompt", "Be terse.");
  const url = `file://${(await world.run(["inspect"])).stdout.trim()}`;
  const mainRequests = world.api.requests.toSpliced(2, 1);

  const { page, text, open, fetched } = await openPage(url);

  expect(await page.locator("nav .row").count()).toBe(5);
  await page.locator(".raw summary").click();
  for (const [index, body] of mainRequests.entries()) {
    await open(index);
    expect(JSON.parse(await text(".raw pre"))).toEqual(body);
  }
  expect(await page.locator(".layer > summary b").allInnerTexts()).toEqual([
    ...["Reply", "Raw reply", "Tools", "System prompt", "Unchanged messages", "New or changed messages", "Raw request"],
  ]);
  expect(await text("aside")).toMatch(/the system prompt changed.*system\[0\]/s);
  expect(await text("aside ins")).toContain("Be terse.");
  await page.keyboard.press("m");
  expect(await text("aside")).toContain("the model changed");
  expect(await page.locator(".plot .miss").count()).toBe(2);

  await page.locator(".plot a").first().click();
  await expect.poll(() => text("h2")).toBe("Request 1");
  expect(await page.locator(".part .kind").allInnerTexts()).toContain("context");
  await page.keyboard.press("ArrowRight");
  expect(await page.locator("aside").count()).toBe(0);
  expect(await text("article")).toContain(MARKUP);
  expect(await page.locator("#planted, img[onerror]").count()).toBe(0);
  expect(await page.locator("article img").evaluate((image) => image.decode().then(() => image.naturalWidth))).toBe(1);

  const backgrounds = new Set();
  for (const [colorScheme, width] of [
    ["light", 1400],
    ["dark", 360],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(width);
    backgrounds.add(await page.evaluate("getComputedStyle(document.documentElement).backgroundColor"));
  }
  expect(backgrounds.size).toBe(2);

  await page.getByText("See the subagent's requests").click();
  await page.getByText("the subagent's report").first().waitFor();
  expect(await text("nav")).toContain("look around");
  await page.goBack();
  await expect.poll(() => text("h2")).toBe("Request 2");
  expect(fetched).toEqual([url]);
});

/** 66 requests: 56 of the main agent, of which the last 3 in a fork, and 10 of two subagents. */
async function makeLongSession() {
  const modules = Array.from({ length: 36 }, (_, at) => `src/module${at}.js`);
  const world = await createWorld({
    files: {
      ...Object.fromEntries(modules.map((name) => [name, `export const name = "${name}";\n`.repeat(30)])),
      [DEEP]: "const vat = 0.17;\n",
      "config.json": SECRETS,
      "notes.txt": `${HEBREW}\nplain English\n`,
    },
  });
  const reads = (from, to) => modules.slice(from, to).map((name) => ({ calls: [read(world.path(name))] }));
  const delegate = (description) => call("Agent", { description, prompt: description, subagent_type: "helper" });
  world.api.replies.push(
    { calls: [read(world.path(DEEP)), read("config.json"), read("notes.txt")] },
    ...reads(0, 20),
    { calls: [read(modules[0], { limit: 1 }), edit(world.path(DEEP), "0.16", "0.18")] },
    bash(`cd ${world.cwd} && echo 'not ok 3 - rounds the total' && exit 1`),
    bash("(echo 2 failing; exit 3) | tail -20"),
    bash("echo git config"),
    delegate("find the rounding"),
    ...reads(20, 24),
    bash("echo ZEBRA is missing; exit 2"),
    "It rounds twice.",
    "The total is rounded twice.",
    // The second prompt.
    { status: 403, message: "refused once" },
    // The third.
    { ...reads(24, 25)[0], usage: { input: 3, cacheRead: 0, cacheWrite: 12_000 } },
    ...reads(25, 36),
    delegate("בדוק את הבדיקות"),
    ...reads(0, 2),
    { ...reads(2, 3)[0], usage: { input: 90_000, cacheRead: 2000, cacheWrite: 0 } },
    "הכול תקין.",
    ...reads(3, 11),
    `תיקנתי את cart.js, והבדיקות עוברות.\n\nIn English: it is mended.`,
    "This is undone.",
    "So is nothing else.",
    "Still nothing.",
    // The fork.
    { calls: [edit(DEEP, "0.17", "0.18")] },
    call("Deploy"),
    bash("echo the very last output"),
  );
  const flags = ["--agents", AGENTS, "--no-checkpoints", "--permission-mode", "bypassPermissions"];
  const prompts = ["why is the total wrong?", "mend it", HEBREW, "one more", "/undo", "y", "another", "a last one"];
  await world.repl(prompts, [...flags, "--session-id", ORIGINAL]);
  await world.print("-c", "--fork-session", "--max-turns", "3", ...flags);
  expect([world.api.rejections, world.api.replies]).toEqual([[], []]);

  // What a sandbox blocks depends on the machine, so this one block is written into the log.
  const fork = world.sessionFiles().find((path) => !path.includes(ORIGINAL));
  const blocked = /("label":"echo git config".*?"command":\{)/;
  writeFileSync(fork, readFileSync(fork, "utf8").replace(blocked, '$1"blocked":"a write to .git/config",'));
  await world.run(["inspect", "--out", join(scratch, "fork.html")], { env: SECRETS });
  const bodies = (await world.run(["inspect", "--json"], { env: SECRETS })).stdout;
  rmSync(join(world.home, ".minicoder/sessions", ORIGINAL), { recursive: true });
  await world.run(["inspect", "--out", join(scratch, "orphan.html")]);
  return { cwd: world.cwd, bodies };
}

async function openLongSession(name = "fork.html") {
  longSession ??= makeLongSession();
  return { ...(await longSession), ...(await openPage(`file://${join(scratch, name)}`)) };
}

pageTest("every failure is marked, counted and reached, also a subagent's", async () => {
  const { page, text, rows, total } = await openLongSession();
  expect([await total("requests"), await total("failures")]).toEqual(["66", "7"]);
  expect(await page.locator(".plot .failed").count()).toBe(6);
  expect((await rows())[25]).toMatch(/Agent find the rounding .* 1 failed/);
  await page.getByLabel("Failures").check();
  expect(await rows()).toEqual(
    [
      `^22 Edit ${DEEP} failed`,
      "^23 Bash cd . && .* exit 1 exit 1",
      "^24 Bash .* pipe failed",
      "^25 Bash echo git config blocked",
      "^5 Bash echo ZEBRA.* exit 2",
      "^28 .*refused once.* failed",
      "^55 Deploy invalid",
    ].map((row) => expect.stringMatching(row)),
  );
  const seen = [];
  for (let presses = 0; presses < 4; presses++) {
    await page.keyboard.press("f");
    seen.push(await text(".results"));
  }
  expect(seen).toEqual(
    ["not ok 3", "exit 3 in stage 1 of a pipe", "a write to .git/config", "ZEBRA is missing"].map((part) =>
      expect.stringContaining(part),
    ),
  );
  expect(await text('.tabs [aria-current="true"]')).toContain("helper: find the rounding");
});

pageTest("the filter finds calls, results and answers of every agent", async () => {
  const { page, text, rows } = await openLongSession();
  await page.keyboard.press("/");
  await page.keyboard.type("zebra MISSING");
  expect(await rows()).toEqual([expect.stringContaining("ZEBRA")]);
  expect([await text("nav h3"), await text("h2")]).toEqual(["helper: find the rounding", "Request 5"]);
  const find = async (words) => {
    await page.getByLabel("Filter").fill(words);
    return rows();
  };
  expect(await find("read module2.js")).toHaveLength(2);
  expect(await find("plain english")).toEqual([expect.stringMatching(/^1 Read notes.txt .*plain English/)]);
  expect(await find("תקין")).toHaveLength(2);
  expect(await find("no such (thing")).toEqual([]);
  expect(await text(".found")).toBe("0 of 66 requests");
  await page.keyboard.press("Escape");
  expect(await text(".found")).toBe("");
  expect(await page.locator("nav .row[aria-current]").count()).toBe(1);

  await find("plain english");
  await page.keyboard.press("Enter");
  await page.keyboard.press("f");
  expect([await text(".found"), await page.locator("nav .row[aria-current]").count()]).toEqual(["", 1]);
});

pageTest("a row names each call, and a long path keeps the file's name", async () => {
  const { page, rows, cwd } = await openLongSession();
  expect((await rows())[0]).toContain(`Read ${DEEP} Read config.json Read notes.txt`);
  expect((await rows()).join()).not.toContain(cwd);
  const isWhole = (path) => path.scrollWidth <= path.clientWidth;
  expect(await page.locator("nav .path").first().evaluate(isWhole)).toBe(true);
});

pageTest("the last call's result is shown, and a reply's JSON can be copied", async () => {
  const { page, text } = await openLongSession();
  expect(await text(".results pre")).toContain("the very last output");
  await page.locator(".raw-reply summary").click();
  await page.getByText("Copy").click();
  await page.getByText("Copied").waitFor();
  const copied = JSON.parse(await page.evaluate("navigator.clipboard.readText()"));
  expect(copied).toMatchObject({ content: [{ input: { command: "echo the very last output" } }] });
});

pageTest("a fork shows its original's subagents with their cost, and the costliest request comes first", async () => {
  const { page, text, rows, bodies } = await openLongSession();
  expect(await page.locator(".tabs a").count()).toBe(3);
  expect(bodies.trimEnd().split("\n")).toHaveLength(65);
  const cost = await page.locator(".tabs .size").last().innerText();
  expect((await rows())[40]).toContain(`+${cost} in 4 requests`);
  await page.getByText("Costliest", { exact: true }).click();
  expect(await text("nav h3 >> nth=0")).toContain("helper");
  expect(await text("article")).toMatch(/Request 3.*90,000/s);

  const orphan = await openLongSession("orphan.html");
  expect(await orphan.text(".top")).toContain("10 requests of subagents whose logs were deleted");
  expect((await orphan.rows())[40]).toContain(`subagents: +${cost}`);
});

pageTest(
  "a miss after a failed request counts, and a request served from the cache after an undo does not",
  async () => {
    const { page, rows, total } = await openLongSession();
    expect(await page.locator("nav .undone").count()).toBeGreaterThan(0);
    expect((await rows()).filter((row) => / miss /.test(row))).toEqual([expect.stringMatching(/^29 /)]);
    await page.locator("nav .undone ~ .row:not(.undone)").first().click();
    await expect
      .poll(() => page.locator("aside").allInnerTexts())
      .toEqual([expect.stringMatching(/^The first change/)]);
    await page.getByLabel("Cache misses").check();
    expect(await total("cache misses")).toBe(String((await rows()).length));
  },
);

pageTest("the list is one tab stop, the focus follows the arrows, and folds stay as they were left", async () => {
  const { page, text } = await openLongSession();
  expect(await page.locator('nav .row:not([tabindex="-1"])').count()).toBe(1);
  await page.locator(".layer > summary", { hasText: "System prompt" }).click();
  await page.locator(".layer > summary", { hasText: "New or changed" }).click();
  const visited = [];
  for (const key of ["ArrowLeft", "ArrowUp", "Home", "ArrowDown", "ArrowRight"]) {
    await page.keyboard.press(key);
    visited.push(await text('.row:focus[aria-current][tabindex="0"] .number'));
  }
  expect(visited).toEqual(["55", "54", "1", "2", "3"]);
  const open = await page.locator(".layer[open] > summary b").allInnerTexts();
  expect(open).toEqual(["Reply", "Results", "System prompt"]);
  await page.keyboard.press("Tab");
  expect(await page.locator("article :focus").count()).toBe(1);
});

pageTest("Hebrew runs from right to left, and a narrow page does not scroll sideways", async () => {
  const { page } = await openLongSession();
  const startsAtRight = (element) => {
    const leftOf = (at) => {
      const range = new Range();
      range.setStart(element.firstChild, at);
      range.setEnd(element.firstChild, at + 1);
      return range.getBoundingClientRect().left;
    };
    return leftOf(0) > leftOf(element.textContent.indexOf("cart.js"));
  };
  const answer = page.locator("nav .outline", { hasText: "תיקנתי" });
  await answer.click();
  await page.locator(".reply pre", { hasText: "תיקנתי" }).waitFor();
  for (const hebrew of [answer, page.locator("nav h3", { hasText: "תקן" }), page.locator(".reply pre")]) {
    expect(await hebrew.evaluate(startsAtRight)).toBe(true);
  }
  await page.setViewportSize({ width: 360, height: 800 });
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(360);
});

pageTest("passwords that the model read are in neither the page nor the bodies", async () => {
  const { bodies } = await openLongSession();
  for (const output of [readFileSync(join(scratch, "fork.html"), "utf8"), bodies]) {
    expect(output).toContain('DB_PASSWORD\\":\\"[secret DB_PASSWORD');
    expect(output).not.toMatch(/Tr0ub4dor|twelve-chars|made_up_/);
  }
});

for (const format of ["chat", "responses"]) {
  pageTest(
    `the page shows the bodies of a ${format} session as they were sent, and its failures and misses`,
    async () => {
      // As OpenAI reports it, with no word of what was stored.
      const usage = (input, cacheRead) => ({ input, cacheRead, cacheWrite: 0 });
      const world = await createWorld({
        format,
        files: { "a.txt": "a line\n" },
        replies: [
          { thinking: "hm", calls: [read("a.txt"), read("missing.txt")], usage: usage(900, 0) },
          { ...bash("exit 1"), usage: usage(2700, 0) },
          { ...bash("true"), usage: usage(100, 2688) },
          { ...bash("echo once"), usage: usage(2900, 0) },
          { text: "Twice.", usage: usage(3000, 0) },
        ],
      });
      await world.print("--model", "local", "--context-window", "64000", "--permission-mode", "bypassPermissions");
      const { page, text, open, total } = await openPage(`file://${(await world.run(["inspect"])).stdout.trim()}`);
      await page.locator(".raw summary").click();
      expect(world.api.bodies).toHaveLength(5);
      for (const [index, body] of world.api.bodies.entries()) {
        await open(index);
        expect(JSON.parse(await text(".raw pre"))).toEqual(body);
      }
      expect([await total("failures"), await total("cache misses")]).toEqual(["2", "2"]);
    },
  );
}

pageTest("a failed job and a failed check are marked and found, and so is a file that a command changed", async () => {
  const job = call("Bash", {
    command: "until [ -e go ]; do sleep 0.05; done; echo the server crashed; exit 3",
    run_in_background: true,
  });
  const world = await createWorld({
    files: { "src/cart.js": "var a;\n", "src/tax.js": "var b;\n" },
    replies: [
      job,
      { calls: [...bash("touch go").calls, ...call("TaskOutput", { task_id: "job1" }).calls] },
      { calls: [...bash("true").calls, ...bash("sed -i s/var/let/ src/*.js").calls, ...bash("ls").calls] },
      `It is done.\n${"More words.\n".repeat(100)}`,
      "I give up.",
    ],
  });
  await world.print("--until", "echo two tests are red; exit 1", "--tools", "all");
  const { page, text, rows, total } = await openPage(`file://${(await world.run(["inspect"])).stdout.trim()}`);
  const isInView = (selector) =>
    page
      .locator(selector)
      .first()
      .evaluate(
        (element) => element.getBoundingClientRect().top >= 0 && element.getBoundingClientRect().bottom <= innerHeight,
      );

  expect(await total("failures")).toBe("3");
  for (const [width, height] of [
    [1280, 600],
    [375, 667],
  ]) {
    await page.setViewportSize({ width, height });
    for (const expected of ["the server crashed", "two tests are red", "two tests are red"]) {
      await page.evaluate("scrollTo(0, document.body.scrollHeight)");
      await page.keyboard.press("f");
      expect(await text(".results")).toContain(expected);
      expect(await isInView(".results .is-error summary")).toBe(true);
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(width);
    }
    for (const key of ["k", "j"]) {
      await page.evaluate(key === "k" ? "scrollTo(0, 0)" : "scrollTo(0, document.body.scrollHeight)");
      await page.keyboard.press(key);
      expect(await isInView("h2")).toBe(true);
    }
  }

  await page.setViewportSize({ width: 1280, height: 900 });
  const find = (words) => page.getByLabel("Filter").fill(words).then(rows);
  expect(await find("server crashed exit 3")).toContainEqual(expect.stringMatching(/job1 until .* exit 3 exit 3/));
  expect(await find("until are red")).toHaveLength(2);
  expect(await find("cart.js")).toEqual([expect.stringMatching(/^3 Bash sed .* changed src\/cart\.js/)]);
  expect(await text(".changed")).toContain("src/cart.js, src/tax.js");

  await find("");
  await page.locator(".layer > summary", { hasText: /^Tools/ }).click();
  await page.locator(".is-tool").first().waitFor();
  expect(await page.locator(".is-tool:visible").count()).toBe(world.api.requests[0].tools.length);
});

pageTest("on a phone no request scrolls sideways, whatever is unfolded", async () => {
  const { page } = await openLongSession();
  await page.setViewportSize({ width: 375, height: 667 });
  const tooWide = await page.evaluate(async () => {
    const found = [];
    for (let number = 1; number <= 56; number++) {
      location.hash = `#0/${number}`;
      await new Promise((shown) => addEventListener("hashchange", shown, { once: true }));
      for (const summary of document.querySelectorAll(".layer:not([open], .json) > summary")) summary.click();
      await new Promise(requestAnimationFrame);
      const boxes = [document.documentElement, ...document.querySelectorAll("nav, summary")];
      found.push(
        ...boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.textContent.slice(0, 80)),
      );
    }
    return [...new Set(found)];
  });
  expect(tooWide).toEqual([]);
});
