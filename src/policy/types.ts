import type { Toolchains } from "./toolchains.js";

export const PERMISSION_MODES = ["auto", "acceptEdits", "manual", "plan", "dontAsk", "bypassPermissions"] as const;
export type PermissionMode = (typeof PERMISSION_MODES)[number];

/** What a call touches. Paths are real paths. */
export type Access =
  | { kind: "read" | "write"; path: string }
  | { kind: "command"; command: string; unsandboxed?: boolean }
  | { kind: "host"; host: string; port?: number }
  /** Runs freely, but a rule such as `Skill(name)` or `Agent(type)` can name it. */
  | { kind: "named"; name: string }
  /** Has effects that minicoder cannot see, as an MCP tool does. */
  | { kind: "external" }
  /** Is itself a question for the user, so it asks in every mode. */
  | { kind: "consent" };

/** What the user agrees to by answering "always". */
export interface Grant {
  /** Shown before they choose: "this exact command", "`git push *` outside the sandbox, from now on". */
  description: string;
  /** Allow rules, for this run. */
  rules?: string[];
  /** Saved to the user's `sandbox.excludedCommands`. */
  excludedCommands?: string[];
}

/** A hook's say on a call. "allow" yields only to ask rules and plan mode; "confined" acts as an allow rule. */
export type HookDecision = "allow" | "confined" | "ask";

export type Verdict =
  | { decision: "allow" }
  | { decision: "deny"; reason: string }
  /** `hint` names the flag that would allow it, for when there is nobody to ask. */
  | { decision: "ask"; reason: string; hint: string; always?: Grant };

/** What a sandbox must enforce at this moment. All are real paths; some may not exist. */
export interface SandboxPaths {
  /** Folders that commands may change. In plan mode the work dir is not among them. */
  writable: string[];
  /** The user's own files: of these folders commands see only what is `writable`, `readable` or among `toolchains`. */
  closed: string[];
  toolchains: Toolchains;
  /** Files and folders that commands may not read: secrets, and what a `Read` deny rule covers. */
  hidden: string[];
  /** Stay readable although they lie in a closed or hidden folder: the project, skills, plugins, memory, `sandbox.allowRead`. */
  readable: string[];
  /** Lie in a writable folder but would later run unconfined, or an `Edit` deny rule covers them. */
  protected: string[];
  /** The same for repositories other than the project's. The folders that hold those may be renamed. */
  nested?: string[];
}
