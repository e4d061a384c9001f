// `npm run picture`: runs the scripted demo in tmux and draws what the terminal showed as docs/demo.svg.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startFakeApi } from "../../test/support/fake-api.js";
import { openTerminal } from "../../test/support/tmux.js";
import { builtCommand, childEnv, ROOT } from "../command.js";
import { DEMO_FLAGS, DEMO_PROMPT, demoReplies } from "../demo/script.js";
import { drawTerminal } from "./svg.js";

const COLUMNS = 88;
const CAPTION = "Scripted demo: the agent and its tools are real, a script stands in for the model";

if (spawnSync("tmux", ["-V"]).error) {
  console.error("The picture is taken in tmux. Install it and run this again.");
  process.exit(1);
}
const argv = [process.execPath, builtCommand(), "game", ...DEMO_FLAGS];
const home = realpathSync(mkdtempSync(join(tmpdir(), "minicoder-picture-")));
mkdirSync(join(home, "game"));
const api = await startFakeApi(demoReplies(30));
const terminal = openTerminal(argv, { cwd: home, env: childEnv(home, api.url), columns: COLUMNS });
try {
  await terminal.sees("/help");
  terminal.enter(DEMO_PROMPT);
  const text = await terminal.sees(/ session · .*\n+you>$/);
  if (!/game\.test\.mjs +ok/.test(text)) throw new Error(`The demo's tests did not pass:\n${text}`);
  writeFileSync(join(ROOT, "docs/demo.svg"), drawTerminal(terminal.text(["-e"]), COLUMNS, CAPTION));
  console.log("Wrote docs/demo.svg.");
} finally {
  terminal.close();
  await api.close();
  rmSync(home, { recursive: true, force: true, maxRetries: 3 });
}
