import { expect, onTestFinished } from "vitest";
import { launchBrowser } from "../support/browser.js";
import { PNG, read } from "../support/calls.js";
import { call } from "../support/fake-api.js";
import { createWorld, testWith } from "../support/world.js";

const MARKUP = '</script><img src="data:," onerror="document.title=1"><b id="planted">bold</b>';
const AGENTS = JSON.stringify({ helper: { description: "Helps", prompt: "Help." } });

testWith("chromium")("the page shows each request as it was sent, and says why the cache missed", async () => {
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

  const browser = await launchBrowser(world.home);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const [faults, fetched] = [[], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => fetched.push(request.url()));
  await page.goto(url);
  const text = (selector) => page.locator(selector).innerText();

  expect(await page.locator("nav .row").count()).toBe(5);
  for (const [index, body] of mainRequests.entries()) {
    await page.locator("nav .row").nth(index).click();
    await page.locator(".raw summary").click();
    expect(JSON.parse(await text(".raw pre"))).toEqual(body);
  }
  expect(await page.locator(".layer > summary .key").allInnerTexts()).toEqual([
    ...["Tools", "System prompt", "Injected context", "Messages", "Reply", "Raw JSON"],
  ]);
  expect(await text("aside")).toMatch(/the system prompt changed.*system\[0\]/s);
  expect(await text("aside ins")).toContain("Be terse.");
  await page.keyboard.press("m");
  expect(await text("aside")).toContain("the model changed");
  expect(await page.locator(".marks span").count()).toBe(2);

  await page.locator(".plots").click({ position: { x: 5, y: 60 } });
  expect(await text("h2")).toBe("Request 1");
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
  expect(faults).toEqual([]);
  expect(fetched).toEqual([url]);
});
