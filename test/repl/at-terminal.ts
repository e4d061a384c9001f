// Starts the built command in a real terminal, and helps to time what happens there.
import { onTestFinished } from "vitest";
import { openTerminal } from "../support/tmux.js";
import { COMMAND, until } from "../support/world.js";

/** A turn has ended, and the prompt is empty. */
export const IDLE = / (session|total) · .*\n+(\[.*\] )?you>$/;

export async function open(world, { args = [], env = {}, ...size } = {}) {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const argv = ["env", ...variables, process.execPath, COMMAND, ...args];
  const terminal = openTerminal(argv, { cwd: world.cwd, env: world.env, ...size });
  onTestFinished(() => terminal.close());
  await terminal.sees(/\/help[\s\S]*you>$/);
  return terminal;
}

/** Gives the text of the next request's last block. */
export async function sent(world, send) {
  const before = world.api.requests.length;
  send();
  await until(() => world.api.requests.length > before);
  return world.api.requests[before].messages.at(-1).content.at(-1).text;
}

export function gate() {
  const made = {};
  made.promise = new Promise((resolve) => (made.open = resolve));
  return made;
}
