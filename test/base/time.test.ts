import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { startStopwatch, startTimer } from "../../src/base/time.js";

test("a timer of any length expires once, on time, whatever the wall clock does", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const expired = [];
  startTimer(30_000, () => expired.push("short"));
  startTimer(2 ** 32, () => expired.push("longer than setTimeout takes"));
  startTimer(1000, () => expired.push("cancelled")).cancel();

  vi.setSystemTime(Date.now() + 3_600_000);
  vi.advanceTimersByTime(29_999);
  expect(expired).toEqual([]);
  vi.setSystemTime(Date.now() - 7_200_000);
  vi.advanceTimersByTime(10_000);
  expect(expired).toEqual(["short"]);
});

test("a stopwatch counts a long gap between two checks as a pause", () => {
  const uptime = vi.spyOn(process, "uptime").mockReturnValue(0);
  onTestFinished(() => uptime.mockRestore());
  const elapsed = startStopwatch();
  uptime.mockReturnValue(0.5);
  expect(elapsed()).toBe(500);
  uptime.mockReturnValue(31.5);
  expect(elapsed()).toBe(1500);
});

test("time in which the process is stopped does not count", async () => {
  const script = `
    import { withDeadline } from ${JSON.stringify(resolve("src/base/time.ts"))};
    const answer = new Promise((resolve) => process.stdin.once("data", () => setTimeout(resolve, 1, "answered")));
    const result = withDeadline(answer, 1000).catch(() => "expired");
    process.stderr.write("waiting", () => process.kill(process.pid, "SIGSTOP"));
    console.log(await result);`;
  const child = spawn(process.execPath, ["--import=tsx", "--input-type=module", "-e", script], { env: {} });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stderr, "data");
  await sleep(1200);
  child.stdin.end("now");
  const resuming = setInterval(() => child.kill("SIGCONT"), 20);
  onTestFinished(() => clearInterval(resuming));
  expect(await text(child.stdout)).toBe("answered\n");
});
