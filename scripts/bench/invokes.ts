// Fifty agents at once in one process, through the built library.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { RequestBody } from "../../src/model/types.js";
import { type Arrival, bash, call, startFakeApi } from "../../test/support/fake-api.js";
import { builtCommand, newPlace, ROOT } from "../command.js";
import { amount, type Bench, megabytesIn, procText, runProgram } from "./harness.js";

const AGENTS = 50;
const HOST = `
const { invoke } = await import(process.argv[1]);
const runs = Array.from({ length: ${AGENTS} }, async (_, n) => {
  const events = [];
  const options = { cwd: \`agent-\${n}\`, apiKey: \`key-of-agent-\${n}\`, onEvent: (event) => events.push(event) };
  return { ...(await invoke(\`You are agent-\${n}.\`, options)), events };
});
console.log(JSON.stringify(await Promise.all(runs)));
`;

const agentsNamedIn = (value: unknown): string[] => [...new Set(JSON.stringify(value).match(/agent-\d+/g))];

/** Proportional memory, so that the pages which fifty shells share count once. */
function descendantsMegabytes(pid: number): number {
  const children = procText(`${pid}/task/${pid}/children`).split(" ").filter(Boolean).map(Number);
  const sizes = children.map(
    (child) => megabytesIn(procText(`${child}/smaps_rollup`), "Pss") + descendantsMegabytes(child),
  );
  return sizes.reduce((total, size) => total + size, 0);
}

export async function invokes(bench: Bench): Promise<void> {
  builtCommand();
  const names = Array.from({ length: AGENTS }, (_, n) => `agent-${n}`);
  const place = newPlace(bench.temp, Object.fromEntries(names.map((name) => [`${name}/README.md`, name])));
  let crossed = 0;
  function answer(body: RequestBody, { headers }: Arrival): object {
    const [name, ...others] = agentsNamedIn([headers, body]);
    crossed += others.length + Number(headers.authorization !== `Bearer key-of-${name}`);
    const script = [call("Write", { file_path: "own.txt", content: name }), bash("cat own.txt")];
    return { ...(script[(body.messages.length - 1) / 2] ?? { text: api.results(body)[0].text }), sticky: true };
  }
  const api = await startFakeApi([answer], { retain: false });
  let children = 0;
  const argv = [process.execPath, "--input-type=module", "-e", HOST, join(ROOT, "dist/lib/index.js")];
  const run = await runProgram(argv, place, {
    env: { ANTHROPIC_BASE_URL: api.url },
    watchMemory: true,
    onSample: (pid) => (children = Math.max(children, descendantsMegabytes(pid))),
  }).finally(() => api.close());

  for (const [n, result] of JSON.parse(run.stdout).entries()) {
    const [name, dir] = [names[n], join(place.cwd, names[n])];
    if (result.status !== "success" || !result.text.includes(name))
      throw new Error(`${name}: ${result.error ?? result.text}`);
    const files = readdirSync(dir).map((file) => readFileSync(join(dir, file), "utf8"));
    crossed += agentsNamedIn([result, files]).length - 1;
  }
  const total = run.megabytes + children;
  const value = `${amount(total)} MB (${amount(children)} of it in commands), ${amount(run.ms / 1000)} s`;
  bench.report({ name: `${AGENTS} invoke calls at once`, value, target: "under 300 MB", met: total < 300 });
  bench.report({ name: "Keys, files or events that crossed over", value: `${crossed}`, target: "none", met: !crossed });
}
