// Turns one of Claude Code's settings files into one of ours.

import { dirname, join } from "node:path";
import { oneLine } from "../../base/text.js";
import { entriesOf, real } from "../../files/disk.js";
import { absolutePath, isInside } from "../../files/paths.js";
import { parseHostEntry } from "../../policy/hosts.js";
import { findMode, isWithinMode } from "../../policy/modes.js";
import { escapeGlob } from "../../policy/path-rules.js";
import type { PermissionMode } from "../../policy/types.js";
import { usableRules } from "../layers.js";
import { type WrittenNetwork, warnOfBadHosts } from "../network.js";
import { isProjectFile, type LoadContext } from "../options.js";
import type { SettingsFile } from "../settings.js";
import type { ClaudeFile } from "./files.js";

/** Model names that Claude Code resolves by the user's subscription, which minicoder does not know. */
const PLAN_MODELS = /^(default|best|opusplan)(\[1m\])?$/;

/** `mode` is what the run would start in without this file. */
export function translateSettings(file: ClaudeFile, mode: PermissionMode, context: LoadContext): SettingsFile {
  const { source, data } = file;
  const { sandbox, permissions } = data;
  if (sandbox?.enabled === false) {
    context.ignored(source.name, "sandbox.enabled: false, as only minicoder's own settings turn its sandbox off");
  }
  const model = data.env?.ANTHROPIC_MODEL?.trim() || data.model;
  const isOfPlan = PLAN_MODELS.test(model ?? "");
  if (isOfPlan && model !== "default") context.ignored(source.name, `model ${model}; name one model instead`);

  const { allow = [], ask = [], deny = [] } = permissions ?? {};
  const paths = pathRules(file, context);
  const skillRules = Object.entries(data.skillOverrides ?? {})
    .filter(([, state]) => state !== "on" && state !== "name-only")
    .map(([name]) => `Skill(${name})`);
  return {
    model: isOfPlan ? undefined : model,
    effort: data.lockedEffortLevel ?? data.effortLevel,
    autoCompact: data.autoCompactEnabled,
    memory: data.autoMemoryEnabled === false ? false : undefined,
    hooks: data.hooks,
    disableAllHooks: data.disableAllHooks,
    permissions: {
      allow: usableRules(allow, source, context),
      // The sandbox cannot keep a command from reading outside the work dir, so a person has to look at each.
      ask: [...ask, ...(permissions?.blockReadsOutsideWorkingDirectories ? ["Bash"] : [])],
      deny: [...deny, ...paths.deny, ...skillRules],
      // An administrator's mode is a ceiling, which `applyRestrictions` keeps. Merging it could loosen the user's mode.
      defaultMode: source.scope === "managed" ? undefined : stricterMode(file, mode, context),
      additionalDirectories: permissions?.additionalDirectories,
    },
    sandbox: {
      enabled: sandbox?.enabled || undefined,
      network: networkOf(file, context),
      allowRead: paths.allowRead,
      allowWrite: paths.allowWrite,
      excludedCommands: sandbox?.excludedCommands,
    },
  };
}

/** Whoever names plan mode wants no edits, so it counts as the strictest. */
export function isAtLeastAsStrict(mode: PermissionMode, other: PermissionMode): boolean {
  return mode === "plan" || (other !== "plan" && isWithinMode(mode, other));
}

/** The mode that the file starts a run in, unless that is looser than `current`. */
export function stricterMode(
  { source, data }: ClaudeFile,
  current: PermissionMode,
  { ignored, warn }: Pick<LoadContext, "ignored" | "warn">,
): PermissionMode | undefined {
  const named = data.permissions?.defaultMode;
  if (named && !findMode(named)) {
    warn(`${source.name}: there is no permission mode "${named}", so it counts as manual.`);
  }
  let mode = named ? (findMode(named) ?? "manual") : undefined;
  if (mode && !isAtLeastAsStrict(mode, current)) {
    ignored(source.name, `permissions.defaultMode ${named}, as it is looser than ${current}`);
    mode = undefined;
  }
  if ((mode ?? current) !== "auto") return mode;
  // The key `agent` may limit the main agent's tools. minicoder cannot do that, so a person approves each call.
  if (data.agent || data.disableAutoMode || data.permissions?.disableAutoMode) return "manual";
  return data.sandbox?.autoAllowBashIfSandboxed === false ? "acceptEdits" : mode;
}

/** Claude Code's host lists as `sandbox.network`. An ask rule, or a ban on part of a site, becomes a ban on the host. */
function networkOf({ source, data }: ClaudeFile, context: LoadContext): WrittenNetwork | undefined {
  const { enabled, network } = data.sandbox ?? {};
  const { allowedDomains, deniedDomains = [], deny = [], ask = [], strictAllowlist } = network ?? {};
  const bans = [...deniedDomains, ...deny, ...ask];
  const denied = bans.flatMap((rule) => (typeof rule === "string" ? rule : rule.domain));
  if (!(enabled || allowedDomains || denied.length > 0 || strictAllowlist || network?.allowManagedDomainsOnly)) {
    return undefined;
  }
  const unclear = denied.find((host) => !parseHostEntry(host));
  if (unclear !== undefined) {
    context.warn(`${source.name}: commands get no network, as the ban on "${oneLine(unclear, 80)}" cannot be kept.`);
    return false;
  }
  warnOfBadHosts(allowedDomains ?? [], source, context);
  return { allowedDomains, deniedDomains: denied };
}

/** The sandbox's lists of paths. A closed path becomes a deny rule, which binds the file tools too. */
function pathRules(
  { source, data }: ClaudeFile,
  { places, ignored }: LoadContext,
): Record<"deny" | "allowRead" | "allowWrite", string[]> {
  const { filesystem, credentials } = data.sandbox ?? {};
  const base = isProjectFile(source) || source.scope === "flag" ? source.base : dirname(source.name);
  function locate(path: string): string {
    const folder = path.replace(/\/\*\*$/, "");
    return real(absolutePath(folder, base, places.userHome));
  }
  const opened = (paths: string[] = []): string[] =>
    paths.map(locate).filter((path) => {
      if (path.includes("*")) ignored(source.name, `the sandbox's path ${path}, as only whole folders can be opened`);
      return !path.includes("*");
    });
  const allowRead = opened(filesystem?.allowRead);
  // ~/.minicoder and ~/.claude are guarded already, and hold files that the model must read: skills, notes, long output.
  const exceptions = [...allowRead, places.home, real(places.claudeHome)];

  const listed = [...(filesystem?.deny ?? []), ...(filesystem?.ask ?? [])].map((rule) =>
    typeof rule === "string" ? { path: [rule], access: undefined } : rule,
  );
  const unwritable = listed.filter(({ access }) => access === "write").flatMap(({ path }) => path);
  const unreadable = [
    ...listed.filter(({ access }) => access !== "write").flatMap(({ path }) => path),
    ...(credentials?.files ?? []).map(({ path }) => path),
    ...(filesystem?.denyRead ?? []),
  ];
  // A name in the project's own path, such as "[old]", matches itself as well when it is read as a glob.
  const deny = [
    ...unreadable.flatMap((path) => pathsExcept(locate(path), exceptions)).map((path) => `Read(/${path})`),
    ...[...unwritable, ...(filesystem?.denyWrite ?? [])].map((path) => `Edit(/${locate(path)})`),
  ];
  return { deny, allowRead, allowWrite: opened(filesystem?.allowWrite) };
}

/** The paths that deny all of `path` but the exceptions. A deny rule has none, so a folder is denied entry by entry. */
function pathsExcept(path: string, exceptions: string[]): string[] {
  const hasException = (folder: string): boolean =>
    exceptions.some((exception) => exception !== folder && isInside(folder, exception));
  if (!hasException(path)) return [path];
  const entries = entriesOf(path).map(({ name }) => join(path, name));
  // A deny rule follows symlinks, so a rule on a link to an exception would close that too.
  const leadsToException = (entry: string): boolean =>
    exceptions.some((exception) => {
      const target = real(entry);
      return exception === entry || (target !== entry && sharesFiles(target, exception));
    });
  return entries
    .filter((entry) => !leadsToException(entry))
    .flatMap((entry) => (hasException(entry) ? pathsExcept(entry, exceptions) : escapeGlob(entry)));
}

function sharesFiles(a: string, b: string): boolean {
  return isInside(a, b) || isInside(b, a);
}
