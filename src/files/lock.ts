// A lock is a claim file whose name holds its owner. Whoever finds only their own live claim has the lock, so a dead
// owner never blocks and there is no race to take a stale lock over.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, codeOf } from "../base/errors.js";
import { monotonicMs } from "../base/time.js";

const POLL_MS = 25;
/** The start time of a living process where the system does not tell it. */
const UNKNOWN = "0";
const PS_ANSWER_MS = 1000;
let ownStart: string | undefined;
/** A waiter looks at each claim many times a second, which is too often to start `ps`. */
const psAnswers = new Map<number, { started?: string; askedAt: number }>();

export interface Lock {
  release(): void;
}

/** Undefined when a live process holds the lock. `key` must have no dot, since dots separate the parts of a claim. */
export function tryLock(home: string, key: string): Lock | undefined {
  const own = claim(home, key);
  if (liveClaims(home, key).every((name) => name === own.name)) return own;
  own.release();
  return undefined;
}

export function isLocked(home: string, key: string): boolean {
  return liveClaims(home, key).length > 0;
}

/** Waiters are served in the order they came. It rejects when the signal fires. */
export async function waitForLock(home: string, key: string, signal: AbortSignal, onWait?: () => void): Promise<Lock> {
  const queue = `${key}-queue`;
  const ticket = claim(home, queue);
  try {
    for (let round = 0; ; round++) {
      const isFirst = liveClaims(home, queue).every((name) => name >= ticket.name);
      const lock = isFirst && tryLock(home, key);
      if (lock) return lock;
      if (round === 0) onWait?.();
      await sleep(POLL_MS, undefined, { signal });
    }
  } finally {
    ticket.release();
  }
}

function claim(home: string, key: string): Lock & { name: string } {
  // The monotonic clock is shared by all processes, so names sort by arrival.
  const arrival = String(process.hrtime.bigint()).padStart(20, "0");
  const name = [key, arrival, process.pid, startTime(process.pid)].join(".");
  const path = join(home, "locks", name);
  // A full or read-only disk must not stop the work; others' claims are still honoured.
  attempt(() => {
    mkdirSync(join(home, "locks"), { recursive: true, mode: 0o700 });
    writeFileSync(path, "", { mode: 0o600 });
  });
  return { name, release: () => attempt(() => unlinkSync(path)) };
}

/** The claims on `key` whose owners still run. It removes the claims of dead processes on the way. */
function liveClaims(home: string, key: string): string[] {
  const names = attempt(() => readdirSync(join(home, "locks"))) ?? [];
  return names.filter((name) => {
    const [claimKey, , pid, started] = name.split(".");
    if (Number(pid) === process.pid && claimKey !== key) return false;
    const now = startTime(Number(pid));
    const mayBeOwner = now === started || now === UNKNOWN || started === UNKNOWN;
    if (now !== undefined && mayBeOwner) return claimKey === key;
    attempt(() => unlinkSync(join(home, "locks", name)));
    return false;
  });
}

/** When a process started, which tells it from a later one with the same id. Undefined when it is dead. */
export function startTime(pid: number): string | undefined {
  if (pid !== process.pid) return readStartTime(pid);
  ownStart ??= readStartTime(pid);
  return ownStart;
}

function readStartTime(pid: number): string | undefined {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) !== "EPERM") return undefined;
  }
  if (process.platform !== "linux") return askPs(pid);
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, "latin1"));
  if (stat === undefined) return UNKNOWN;
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields[0] === "Z" ? undefined : fields[19];
}

function askPs(pid: number): string | undefined {
  const known = psAnswers.get(pid);
  if (known && monotonicMs() - known.askedAt < PS_ANSWER_MS) return known.started;
  // Every process must get the same text, whatever its language and time zone.
  const env = { LC_ALL: "C", TZ: "UTC" };
  const args = ["-o", "stat=", "-o", "lstart=", "-p", String(pid)];
  const line = attempt(() => execFileSync("/bin/ps", args, { env, encoding: "utf8", stdio: "pipe" })) ?? "";
  const [state = "", ...date] = line.trim().split(/[\s:]+/);
  const started = state.startsWith("Z") ? undefined : date.join("") || UNKNOWN;
  psAnswers.set(pid, { started, askedAt: monotonicMs() });
  return started;
}
