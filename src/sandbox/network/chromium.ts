// What a headless Chromium needs to run in the sandbox with no question.
import type { Env } from "../../files/places.js";
import type { Tier } from "../confinement.js";

/** Chromium calls these by itself, whatever page it shows, and does without them. */
const OWN_SERVICES = `clients2.google.com android.clients.google.com accounts.google.com www.google.com
  mtalk.google.com redirector.gvt1.com update.googleapis.com clientservices.googleapis.com safebrowsing.googleapis.com
  optimizationguide-pa.googleapis.com content-autofill.googleapis.com`.split(/\s+/);

export function isChromiumsOwnCall(host: string, userAgent: string): boolean {
  return userAgent.includes("Chrome/") && OWN_SERVICES.includes(host);
}

export function chromiumVariables(tier: Tier, env: Env): Env {
  // Its own sandbox cannot start under Landlock, nor as root. It still runs inside ours.
  const needsFlag = tier === "landlock" || process.getuid?.() === 0;
  return needsFlag ? { CHROME_EXTRA_FLAGS: `--no-sandbox ${env.CHROME_EXTRA_FLAGS ?? ""}`.trim() } : {};
}
