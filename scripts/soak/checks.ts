// What must hold after every run. Each check comes with a sabotage that it has to catch.
import { execFileSync } from "node:child_process";
import { LIST_DESCRIPTORS } from "./plan.js";
import type { Evidence, Worker } from "./run.js";

export interface Check {
  /** One line for each thing that is wrong. */
  find(evidence: Evidence): string[];
  /** Runs in the command's process before it starts. `wrap` replaces a function of node:fs. */
  sabotage: string;
}

export const SABOTAGE_TOOLS = `const fs = require("node:fs");
const wrap = (name, replacement) => { const real = fs[name]; fs[name] = (...args) => replacement(real, ...args); };`;

/** The descriptors that any child has here, which include those that the soak's own parent left open. */
const AMBIENT = execFileSync("sh", ["-c", LIST_DESCRIPTORS], { encoding: "utf8" }).trim();

const when = (condition: unknown, line: string): string[] => (condition ? [line] : []);

/** Steps that were made while the disk was full, and was still full at the exit, cannot be saved. */
const isUnsaved = ({ diskStayedFull }: Evidence, { ending }: Worker): boolean =>
  diskStayedFull && Boolean(ending?.output.includes("Cannot save the session"));

/** After a change that it cannot restore, undo keeps a file's present version beside it, and must say so. */
function originalOf(name: string, workers: Worker[]): string {
  const isAnnounced = workers.some(({ resumeOutput }) => resumeOutput?.includes(name));
  return isAnnounced ? name.replace(/\.undone$/, "") : name;
}

function stepFaults(evidence: Evidence, worker: Worker): string[] {
  const { plan, files } = evidence;
  // An undo that finished before the kill has taken the whole turn back.
  const inSession =
    isUnsaved(evidence, worker) || (plan.fault === "undo" && !worker.resumed?.size) ? undefined : worker.resumed;
  return worker.task.steps.flatMap(({ id, tool, traceIn }) => {
    const result = worker.finished.get(id);
    const traces = traceIn ? (files.get(traceIn) ?? "").split(id).length - 1 : 0;
    return [
      ...when(result?.isError && plan.fault !== "disk", `${tool} ${id} failed: ${result?.text}`),
      ...when(result && inSession && inSession.get(id)?.text !== result.text, `${tool} ${id} is not in the session`),
      ...when(traces > 0 && inSession && !inSession.has(id), `${tool} ${id} changed a file and was not recorded`),
      ...when(traceIn && result && !result.isError && traces === 0, `${tool} ${id} succeeded and left no trace`),
      ...when(traces > 1, `${tool} ${id} ran twice`),
    ];
  });
}

export const CHECKS: Record<string, Check> = {
  files: {
    find: ({ plan, files, undone, workers }) => [
      ...Object.keys(plan.files).flatMap((name) => when(!files.has(name), `${name} is gone`)),
      ...[...files].flatMap(([name, text]) =>
        when(plan.isWhole.get(name)?.(text) === false, `${name} is half written`),
      ),
      ...[...undone].flatMap(([name, text]) =>
        when(!plan.isWhole.get(originalOf(name, workers))?.(text), `${name} is stray or half written`),
      ),
    ],
    sabotage: `wrap("renameSync", (real, from, to) => { if (to.endsWith("out.txt")) fs.truncateSync(from, 3); real(from, to); });`,
  },
  steps: {
    find: (evidence) => evidence.workers.flatMap((worker) => stepFaults(evidence, worker)),
    sabotage: `wrap("writeSync", (real, fd, data, ...rest) => String(data).startsWith('{"type":"result"') ? data.length : real(fd, data, ...rest));`,
  },
  resume: {
    find: ({ workers }) =>
      workers.flatMap(({ api, resumed, resumeOutput }) => [
        ...when(!resumed, `the session did not resume: ${resumeOutput}`),
        ...api.rejections.map((reason: string) => `the API refused a request: ${reason}`),
      ]),
    sabotage: `wrap("openSync", (real, path, flags, ...rest) => real(String(path).endsWith(".jsonl") && flags !== "a+" ? "/missing" : path, flags, ...rest));`,
  },
  undo: {
    find(evidence) {
      const { plan, workers, undone } = evidence;
      const output = workers[0]?.resumeOutput ?? "";
      const admitsGap = plan.fault === "disk" && output.includes("cannot restore every change");
      if (workers.length > 1 || admitsGap || workers.some((worker) => isUnsaved(evidence, worker))) return [];
      const isNamed = (name: string): boolean => output.includes(`keep ${name}: it changed while no command ran`);
      return [...plan.isWhole.keys()].flatMap((name) =>
        when(undone.get(name) !== plan.files[name] && !isNamed(name), `${name} was not undone: ${output.slice(-600)}`),
      );
    },
    sabotage: `wrap("renameSync", (real, from, to) => to.endsWith("ledger") ? fs.unlinkSync(from) : real(from, to));`,
  },
  git: {
    find: ({ git }) => when(git && git.first !== git.undone, `the repository is not as it was: ${git?.undone}`),
    sabotage: `wrap("renameSync", (real, from, to) => to.endsWith("/old3") ? fs.unlinkSync(from) : real(from, to));`,
  },
  processes: {
    find: ({ survivors }) => survivors.map((command) => `still running: ${command}`),
    sabotage: `require("node:child_process").spawn("sleep", ["60"], { detached: true, stdio: "ignore" }).unref();`,
  },
  locks: {
    find: ({ locks }) => locks.map((name) => `still held: ${name}`),
    sabotage: `for (const name of ["rmSync", "unlinkSync"]) wrap(name, (real, path, ...rest) => path.includes("/locks/") || real(path, ...rest));`,
  },
  descriptors: {
    find: ({ workers, plan }) =>
      workers.flatMap(({ descriptors, finished }) => [
        // A full disk delays what opens the log and the pack.
        ...when(
          Math.max(...descriptors) > (descriptors[0] ?? 0) + (plan.fault === "disk" ? 2 : 0),
          `they grew: ${descriptors}`,
        ),
        ...[...finished].flatMap(([id, { text }]) =>
          when(text.includes("0, 1, ") && !text.includes(`${AMBIENT}\\n`), `${id} inherited more: ${text}`),
        ),
      ]),
    sabotage: `wrap("renameSync", (real, ...args) => { fs.openSync("/dev/null"); real(...args); });`,
  },
  endings: {
    find({ plan, workers, others }) {
      const mayFail = plan.fault === "stream" || plan.fault === "disk";
      return [...workers.flatMap(({ ending }) => ending ?? []), ...others].flatMap(({ code, killed, output }) => {
        const isExpected = killed || code === 0 || (code === 1 && (mayFail || output.includes("is open in another")));
        const hasCrashed = /^\s+at .*:\d+:\d+|unexpected error|has a bug|extension failed/m.test(output);
        return when(!isExpected || hasCrashed, `exit ${code}: ${output.slice(-600)}`);
      });
    },
    sabotage: `process.on("exit", () => console.error(new Error("sabotage").stack));`,
  },
};
