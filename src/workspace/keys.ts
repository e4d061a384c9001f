// Which texts are API keys. No child process, model or log gets one.
import type { Env } from "./places.js";

/** Anything shorter is a stand-in for a local server, such as "ollama", which ordinary text may hold too. */
const MIN_KEY_CHARACTERS = 12;

export interface Keys {
  values: string[];
  /** The environment without the variables that are meant for keys, or that hold one. */
  safeEnv: Env;
}

/** `variables` are those that named models take their keys from, and `given` is the library's option. */
export function findKeys(env: Env, variables: string[], given?: string): Keys {
  const names = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", ...variables];
  const candidates = [given, ...names.map((name) => env[name])].map((value) => value?.trim() ?? "");
  const values = [...new Set(candidates)].filter((key) => key.length >= MIN_KEY_CHARACTERS);
  const safe = Object.entries(env).filter(
    ([name, value]) => !names.includes(name) && !values.some((key) => value?.includes(key)),
  );
  return { values, safeEnv: Object.fromEntries(safe) };
}
