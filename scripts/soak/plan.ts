// Everything about one run that the seed decides: the task, and where the fault strikes.
import { createHash } from "node:crypto";

export const FAULTS = ["kill", "stream", "disk", "concurrent", "undo", "editor"] as const;
export type Fault = (typeof FAULTS)[number];

const ROUNDS = 3;
/** Without /dev/urandom, which the DNS library of some Node builds leaves open to every child. */
export const LIST_DESCRIPTORS = "find /proc/self/fd/ -type l ! -lname /dev/urandom -printf '%f, ' && echo end";
/** Enough commits and branches that a rewind of them takes a while. */
const REWRITE_HISTORY = `git add -A && git commit -qm all && git branch -qD $(git branch --list 'old*' --format '%(refname:short)') &&
  for n in $(seq 12); do git branch new$n; done && git reflog expire --expire=now --all && git gc -q --prune=now`;
const STREAM_FAULTS = [
  ...["drop", "end", "error", "bare-error", "garbage", "reset", "html", "no-events"].map((fault) => ({ fault })),
  ...[429, 500, 529].map((status) => ({ status })),
  { hang: true },
];

export interface Step {
  id: string;
  tool: string;
  input: object;
  /** Once the step has run, this file holds its id. */
  traceIn?: string;
  /** Replies that the API gives in place of the first attempts. */
  faults: object[];
}

export interface Task {
  sessionId: string;
  /** Through the REPL, which does not queue for the folder as `-p` does. */
  piped: boolean;
  steps: Step[];
}

export interface Plan {
  fault: Fault;
  flags: string[];
  /** The project is a repository, whose history the task rewrites. */
  usesGit: boolean;
  files: Record<string, string>;
  /** For each file that may be in the project, whether some content of it is whole. */
  isWhole: Map<string, (text: string) => boolean>;
  /** One for each process. The fault strikes the first. */
  tasks: Task[];
  /** It strikes after the request for this step (-1: the start), at this fraction of the step's usual time. */
  at: number;
  fraction: number;
  kills: boolean;
  /** What a full disk has left, and the step at which it clears, which may never come. */
  freeBytes: number;
  clearsAt: number;
}

/** Gives whole numbers below a bound. */
function seeded(seed: string): (below: number) => number {
  let drawn = 0;
  return (below) => createHash("sha256").update(`${seed} ${drawn++}`).digest().readUInt32BE() % below;
}

export function makePlan(seed: string, fault: Fault, usesGit = fault === "undo"): Plan {
  const random = seeded(seed);
  const files: Plan["files"] = { ledger: "" };
  const isWhole: Plan["isWhole"] = new Map([["ledger", (text) => /^(\w+_\d+_\n)*$/.test(text)]]);

  function makeTask(name: string, index: number): Task {
    const [edited, written] = [`${name}.txt`, `${name}/out.txt`];
    const filler = "a line that no edit may touch\n".repeat(1 + random(8000));
    const original = Array.from({ length: ROUNDS }, (_, round) => `round ${round}:\n${filler}`).join("");
    files[edited] = original;
    isWhole.set(edited, (text) => text.replace(/: \w+\n/g, ":\n") === original);
    const versions: string[] = [];
    isWhole.set(written, (text) => versions.includes(text));

    const steps: Step[] = [];
    const add = (tool: string, input: (id: string) => object, traceIn?: string): void => {
      const id = `${name}_${steps.length}_`;
      const faults = fault === "stream" && random(5) === 0 ? [STREAM_FAULTS[random(STREAM_FAULTS.length)] ?? {}] : [];
      steps.push({ id, tool, input: input(id), traceIn, faults });
    };
    add("Read", () => ({ file_path: edited, limit: 5 }));
    // Each command leaves children behind that are hard to end.
    const stubborn = "(trap '' TERM HUP; sleep 600) & setsid sleep 600 &";
    add("Bash", () => ({ command: `${stubborn} sleep 600`, run_in_background: true }));
    if (random(2)) add("TaskStop", () => ({ task_id: "job1" }));
    for (let round = 0; round < ROUNDS; round++) {
      const write = (id: string): object => {
        versions.push(`${versions.at(-1) ?? ""}${id}\n${"some text\n".repeat(random(1500))}`);
        return { file_path: written, content: versions.at(-1) };
      };
      const old_string = `round ${round}:`;
      add("Write", write, written);
      add("Edit", (id) => ({ file_path: edited, old_string, new_string: `${old_string} ${id}` }), edited);
      add("Bash", (id) => ({ command: `${stubborn} ${LIST_DESCRIPTORS} && echo ${id} >> ledger` }), "ledger");
    }
    if (usesGit) add("Bash", () => ({ command: REWRITE_HISTORY }));
    const sessionId = `00000000-0000-4000-a000-00000000000${index}`;
    return { sessionId, piped: random(3) === 0, steps };
  }

  const tasks = (fault === "concurrent" ? ["a", "b", "c"] : ["a"]).map(makeTask);
  const length = tasks[0]?.steps.length ?? 0;
  const at = random(length + 2) - 1;
  return {
    fault,
    usesGit,
    files,
    isWhole,
    tasks,
    at,
    flags: [...(random(4) === 0 ? ["--no-sandbox"] : []), ...(fault === "stream" ? ["--idle-timeout", "2"] : [])],
    fraction: random(1000) / 1000,
    kills: ["kill", "concurrent", "editor"].includes(fault) || (fault === "stream" && random(2) === 0),
    freeBytes: 4096 * random(2) * random(100),
    clearsAt: at + 1 + random(length),
  };
}
