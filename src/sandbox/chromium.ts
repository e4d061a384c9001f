// What a headless Chromium needs to run in the sandbox with no question.
import type { Env } from "../files/places.js";
import { HTTPS_PORT } from "../policy/hosts.js";
import type { ShellOptions } from "../shell/types.js";
import type { Tier } from "./confinement.js";

/** Chromium calls these at every start, whatever the page. Kept from the proxy, they fail and nobody is asked. */
const OWN_SERVICES = ["clients2.google.com", "accounts.google.com", "update.googleapis.com", "redirector.gvt1.com"];

export function chromiumVariables(tier: Tier, env: Env, { allowList, policy }: ShellOptions): Env {
  const unlisted = OWN_SERVICES.filter((host) => policy.judgeHost({ host, port: HTTPS_PORT }) !== "allowed");
  // Its own sandbox cannot start under Landlock, nor as root. It still runs inside ours.
  const needsFlag = tier === "landlock" || process.getuid?.() === 0;
  return {
    ...(allowList && { no_proxy: [env.no_proxy, ...unlisted].filter(Boolean).join() }),
    ...(needsFlag && { CHROME_EXTRA_FLAGS: `--no-sandbox ${env.CHROME_EXTRA_FLAGS ?? ""}`.trim() }),
  };
}
