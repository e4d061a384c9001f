// `npm run demo`: the real agent and its real tools, with a script in the model's place. It needs no key or network.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import chalk from "chalk";
import { startFakeApi } from "../../test/support/fake-api.js";
import { builtCommand, childEnv, tempFolder } from "../command.js";
import { DEMO_COMMAND, DEMO_FLAGS, DEMO_PROMPT, demoReplies } from "./script.js";

const command = builtCommand();
const [project, home] = [tempFolder("demo", true), tempFolder("demo-home")];
const api = await startFakeApi(demoReplies(process.stdout.isTTY ? 30 : 0));
const env = childEnv(home, api.url);

console.log(chalk.bold("This is a scripted demo."));
console.log(
  "The agent and its tools are real. A script on this machine stands in for the model, so nothing is paid.\n",
);
// Under a real model's name the banner and the cost would mislead.
const standIn = ["--model", "scripted-demo", "--context-window", "200k"];
const agent = spawn(process.execPath, [command, project, ...standIn, ...DEMO_FLAGS], {
  env,
  stdio: ["pipe", "inherit", "inherit"],
});
agent.stdin.end(`${DEMO_PROMPT}\n`);
// Ctrl-C reaches the agent too; this process stays to clear up after it.
process.on("SIGINT", () => {});
const [status] = await once(agent, "close");
await api.close();

if (status === 0 && spawnSync(DEMO_COMMAND, { shell: true, cwd: project, env }).status === 0) {
  console.log(`\nPlay the game:         node ${join(project, "play.mjs")}`);
  console.log("Work with a real model: set ANTHROPIC_API_KEY, then npm start -- ./project");
} else {
  console.error(`\nThe demo did not finish. What it made so far is in ${project}.`);
  process.exitCode = 1;
}
