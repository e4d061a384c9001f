// Makes docs/inspect.png: the inspect page of the scripted demo with a few more turns. It needs Chromium.
import { execFile } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { launchBrowser } from "../test/support/browser.js";
import { bash, call, startFakeApi } from "../test/support/fake-api.js";
import { builtCommand, childEnv, ROOT } from "./command.js";
import { DEMO_COMMAND, DEMO_FLAGS, DEMO_PROMPT, demoReplies } from "./demo/script.js";

const SESSION = "5e551011-0000-4000-8000-000000000000";
const edit = (file_path: string, old_string: string, new_string: string): object =>
  call("Edit", { file_path, old_string, new_string });
const replies = [
  ...demoReplies(),
  call("Read", { file_path: "play.mjs" }),
  edit("play.mjs", "Type a number.", "Type a number, or q to quit."),
  edit("play.mjs", "  if (board[line", '  if (line === "q") break;\n  if (board[line'),
  bash(DEMO_COMMAND),
  "Typing q now ends the game.",
  call("Read", { file_path: "game.mjs" }),
  "Yes. It looks one move ahead, so two threats at once beat it.",
];

const home = realpathSync(mkdtempSync(join(tmpdir(), "minicoder-")));
const api = await startFakeApi(replies);

async function minicoder(...args: string[]): Promise<string> {
  const options = { cwd: home, env: childEnv(home, api.url) };
  const running = promisify(execFile)(process.execPath, [builtCommand(), ...args], options);
  running.child.stdin?.end();
  return (await running).stdout.trim();
}

const browser = await launchBrowser(home);
try {
  await minicoder("game", "-p", DEMO_PROMPT, ...DEMO_FLAGS, "--session-id", SESSION);
  await minicoder("game", "-c", "-p", "let me quit with q", ...DEMO_FLAGS);
  await minicoder("game", "-c", "-p", "can the computer lose?", "--append-system-prompt", "Answer in one line.");
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, locale: "en-GB" });
  await page.goto(`file://${await minicoder("inspect", SESSION)}`);
  await page.keyboard.press("f");
  await page.screenshot({ path: join(ROOT, "docs/inspect.png") });
} finally {
  await Promise.all([browser.close(), api.close()]);
  rmSync(home, { recursive: true, force: true });
}
