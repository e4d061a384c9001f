// Runs the user's `apiKeyHelper`, a command that prints a key.
import type { Secrets } from "../base/secrets.js";
import { oneLine } from "../base/text.js";
import { startDeadline } from "../base/time.js";
import type { Env, Places } from "../files/places.js";
import { ModelError } from "./failures.js";
import type { Model } from "./types.js";

const TIMEOUT_SECONDS = 60;
const MAX_OUTPUT_BYTES = 64 * 1024;

export interface KeySetting {
  env: Env;
  places: Pick<Places, "userHome">;
  secrets: Secrets;
}

/** Gives the model a new key, if it has a helper. No message quotes the command or its output. */
export async function fetchKey(
  model: Model,
  { env, places, secrets }: KeySetting,
  signal?: AbortSignal,
): Promise<void> {
  if (!model.keyCommand) return;
  const { execa } = await import("execa");
  const deadline = startDeadline(TIMEOUT_SECONDS, signal);
  // It runs unconfined, so never in the project, whose files could stand in for the user's script.
  const helper = execa("/bin/sh", ["-c", model.keyCommand], {
    cwd: places.userHome,
    env,
    extendEnv: false,
    stdin: "ignore",
    maxBuffer: MAX_OUTPUT_BYTES,
    cancelSignal: deadline.signal,
    reject: false,
  });
  // A child of the shell may outlive it, and hold its pipes open.
  deadline.signal.addEventListener("abort", () => {
    helper.stdout.destroy();
    helper.stderr.destroy();
  });
  const { failed, exitCode, stdout = "", stderr = "" } = await helper.finally(deadline.cancel);
  const key = stdout.trim();
  secrets.add(key);
  const fail = (what: string): ModelError =>
    new ModelError(`apiKeyHelper ${what}. Try it in your home folder: it must print the key and nothing else.`, "auth");
  const complaint = stderr.trim() && ` (${oneLine(secrets.hide(stderr), 300)})`;
  if (deadline.expired) throw fail(`gave no key in ${TIMEOUT_SECONDS} s`);
  if (failed) throw fail(`failed${exitCode ? ` with status ${exitCode}` : ""}${complaint}`);
  if (!key) throw fail(`printed nothing${complaint}`);
  if (/[^\x21-\x7e]/.test(key)) throw fail("printed more than a key");
  model.key = key;
}
