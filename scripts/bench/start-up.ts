// How long it takes to start: for one task, to the prompt, and with many skills.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { builtCommand, childEnv, newPlace, type Place } from "../command.js";
import { type Bench, inTurn, minicoder, ratioFigure, runTask, spread, startApi, timeOfNode } from "./harness.js";

export async function oneShot(bench: Bench): Promise<void> {
  const place = newPlace(bench.temp);
  const run = async (): Promise<number> => (await runTask(minicoder(), place)).ms;
  const [node, times] = await inTurn(bench.runs, [timeOfNode(place), run]);
  bench.report(ratioFigure("One-shot -p, start to exit", times, node, "node -e 0"));

  const { megabytes, firstRequest } = await runTask(minicoder(), place, [], { watchMemory: true });
  const { bytes } = firstRequest;
  bench.report({ name: "Its peak memory", value: spread([megabytes], "MB") });
  bench.report({ name: "Its first request", value: spread([bytes], "B"), target: "under 4,800 B", met: bytes < 4800 });
}

export async function skills(bench: Bench): Promise<void> {
  const skill = (n: number): [string, string] => [
    `.claude/skills/skill-${n}/SKILL.md`,
    `---\nname: skill-${n}\ndescription: Use when the task is about topic ${n}, or when the user asks for it by name.\n---\n${"Follow this step.\n".repeat(100)}`,
  ];
  const places = [
    newPlace(bench.temp),
    newPlace(bench.temp, Object.fromEntries(Array.from({ length: 100 }, (_, n) => skill(n)))),
  ];
  const [plain, skilled] = await inTurn(
    bench.runs,
    places.map((place) => () => runTask(minicoder(), place)),
  );
  if (skilled[0].firstRequest.bytes < plain[0].firstRequest.bytes + 1000)
    throw new Error("The skills were not offered.");
  const [before, after] = [plain, skilled].map((tasks) => tasks.map(({ ms }) => ms));
  bench.report(ratioFigure("One-shot -p with 100 skills", after, before, "without", 1.2));
}

export async function prompt(bench: Bench): Promise<void> {
  const place = newPlace(bench.temp);
  const api = await startApi(minicoder());
  const [node, times] = await inTurn(bench.runs, [
    () => timeInTerminal('"$NODE" -e 0; echo "you>"; read line', place, api.url),
    () => timeInTerminal('"$NODE" "$MINICODER"', place, api.url),
  ]).finally(() => api.close());
  bench.report(ratioFigure("Start to the prompt", times, node, "node -e 0", 2));
}

/** From a waiting shell's go to "you>", in a terminal made by script(1). The prompt must then obey "exit". */
async function timeInTerminal(command: string, { cwd, home }: Place, url: string): Promise<number> {
  const terminal = { TERM: "xterm-256color", SHELL: "/bin/sh", NODE: process.execPath, MINICODER: builtCommand() };
  const shell = `stty cols 80 rows 24; echo ready; read line; ${command}`;
  const child = spawn("script", ["-qec", shell, "/dev/null"], {
    cwd,
    env: { ...childEnv(home, url), ...terminal },
    timeout: 30_000,
  });
  let [screen, startedAt, ms] = ["", 0, 0];
  child.stdout.on("data", (text) => {
    screen += text;
    if (!startedAt && screen.includes("ready")) {
      startedAt = performance.now();
      child.stdin.write("\n");
    } else if (!ms && screen.includes("you>")) {
      ms = performance.now() - startedAt;
      child.stdin.write("exit");
      // Enter comes later, as from a person: together with the text it could pass for a paste.
      setTimeout(() => child.stdin.write("\r"), 300);
    }
  });
  child.stdin.on("error", () => {});
  const [status] = await once(child, "close");
  if (status !== 0 || !ms) throw new Error(`No usable prompt (this needs script from util-linux):\n${screen}`);
  return ms;
}
