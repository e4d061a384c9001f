// A lock is a claim file whose name holds its owner. Whoever finds only their own live claim has the lock, so a dead
// owner never blocks and there is no race to take a stale lock over.
import { mkdirSync, readdirSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../base/errors.js";

const POLL_MS = 25;
const OWN_START = readStartTime(process.pid);

export interface Lock {
  release(): void;
}

/** Undefined when a live process holds it. `key` has no dot. */
export function tryLock(home: string, key: string): Lock | undefined {
  const own = claim(home, key);
  if (liveClaims(home, key).every((name) => name === own.name)) return own;
  own.release();
  return undefined;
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
  try {
    mkdirSync(join(home, "locks"), { recursive: true, mode: 0o700 });
    writeFileSync(path, "", { mode: 0o600 });
  } catch {
    // A full or read-only disk must not stop the work; others' claims are still honoured.
  }
  return { name, release: () => remove(path) };
}

function liveClaims(home: string, key: string): string[] {
  let names: string[];
  try {
    names = readdirSync(join(home, "locks"));
  } catch {
    return [];
  }
  return names.filter((name) => {
    const [claimKey, , pid, started] = name.split(".");
    if (Number(pid) === process.pid && claimKey !== key) return false;
    if (startTime(Number(pid)) === started) return claimKey === key;
    remove(join(home, "locks", name));
    return false;
  });
}

/** Tells a process from a later one with the same id. Undefined when it is dead, "0" where there is no /proc. */
export function startTime(pid: number): string | undefined {
  return pid === process.pid ? OWN_START : readStartTime(pid);
}

function readStartTime(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? undefined : fields[19];
  } catch {
    try {
      process.kill(pid, 0);
      return "0";
    } catch (error) {
      return codeOf(error) === "EPERM" ? "0" : undefined;
    }
  }
}

function remove(path: string): void {
  try {
    unlinkSync(path);
  } catch {
    // Gone already, or it will be swept once its owner is dead.
  }
}
