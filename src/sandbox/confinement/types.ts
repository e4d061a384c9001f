import type { Secrets } from "../../base/secrets.js";
import type { Env, Places } from "../../files/places.js";
import type { Policy } from "../../policy/policy.js";
import type { SandboxPaths } from "../../policy/types.js";

/** Gives "y", "n", "a" for always, or nothing if the question was withdrawn or passed over. */
type Ask = (
  question: { text: string; detail: string; confirm: true; always?: string; skippable: boolean },
  signal: AbortSignal,
) => Promise<string | undefined>;

export interface SandboxOptions {
  places: Places;
  env: Env;
  secrets: Secrets;
  policy: Policy;
  sandbox: boolean;
  /** False under --no-network. Otherwise the policy says whether an allow-list applies. */
  network: boolean;
  /** Missing where nobody is there to answer. */
  ask?: Ask;
  warn(text: string): void;
}

/** What commands reach: every host, those on the allow-list, or none. The user can open the network in mid-run. */
export type NetworkMode = "open" | "list" | "none";

export function networkMode({ network, policy }: SandboxOptions): NetworkMode {
  if (!network) return "none";
  return policy.limitsHosts() ? "list" : "open";
}

export type Tier = "bubblewrap" | "landlock" | "seatbelt";

export interface SandboxStatus {
  /** "off" is the user's choice; "none" means that no sandbox works here. */
  tier: Tier | "none" | "off";
  /** For the start-up line: "bubblewrap", "Landlock (partial)". */
  label: string;
  /** Why a stronger tier is not in use, and the fix. */
  problem?: string;
}

export interface ProcessOptions {
  /** Default true. */
  sandboxed?: boolean;
  /** Added to the agent's environment, which never holds its keys. */
  env?: Record<string, string>;
  /** Changes what the sandbox enforces, for this process alone. */
  adjustSandboxPaths?: (paths: SandboxPaths) => SandboxPaths;
  /** What it changes is not audited: for a program of ours that only reads, or one that lives as long as the agent. */
  unaudited?: boolean;
  /** A program of ours that needs no host. It gets no way out under an allow-list, which saves starting the proxy. */
  offline?: boolean;
  /** It runs beside the user, so git's folders are read-only for it where the tier can do that. */
  isJob?: boolean;
  /** Default: the work dir. */
  cwd?: string;
  /** The text of the bash command that the process runs, if it is one. */
  command?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** What the model and the user are told when the sandbox was in a command's way. */
export interface SandboxHint {
  /** For the model. */
  hint: string;
  /** For the user, in a few words. It makes the call BLOCKED, so it is set only on evidence. */
  blocked?: string;
  /** The hidden path that the user can be asked to open for reading. */
  hiddenPath?: string;
  /** Files to which a write was refused at no loss, so a complaint about them in the output means nothing. */
  harmlessPaths?: string[];
}
