// How long a key that makes git run a program stays in a config that the sandbox cannot protect.
import { newPlace } from "../command.js";
import { type Bench, inTurn, minicoder, runTask, spread } from "./harness.js";

/** The search for new repositories is at its slowest pace by then. */
const LATE = "sleep $((8 + RANDOM % 2)).$((RANDOM % 10))";

const CASES = {
  "Unsafe git key: the project's new repository": { before: `${LATE}; git init -q`, dir: "." },
  "The same: a new nested one": { before: "git init -q a/b", dir: "a/b" },
  "The same, late in a long command": { before: `${LATE}; git init -q a/b`, dir: "a/b" },
};

export async function gitKeys(bench: Bench): Promise<void> {
  const agent = minicoder("--no-checkpoints");
  for (const [name, { before, dir }] of Object.entries(CASES)) {
    const command = `${before}; git -C ${dir} config core.fsmonitor planted; from=\${EPOCHREALTIME/./}
while [[ $(<${dir}/.git/config) == *planted* ]]; do sleep 0.001; done; echo "$((\${EPOCHREALTIME/./} - from)) us"`;
    async function msInSight(): Promise<number> {
      const { steps } = await runTask(agent, newPlace(bench.temp), [{ calls: [agent.bash(command)] }]);
      const [, microseconds] = /^(\d+) us$/m.exec(steps[0].results[0].text) ?? [];
      if (!microseconds) throw new Error(`No time in: ${steps[0].results[0].text}`);
      return Number(microseconds) / 1000;
    }
    const [times] = await inTurn(Math.min(bench.runs, 7), [msInSight]);
    bench.report({ name, value: spread(times, "ms") });
  }
}
