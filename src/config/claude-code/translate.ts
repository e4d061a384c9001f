// Turns one of Claude Code's settings files into one of ours.
import { dirname, join } from "node:path";
import { oneLine } from "../../base/text.js";
import { entriesOf, real } from "../../files/disk.js";
import { absolutePath, isInside } from "../../files/paths.js";
import { parseHostEntry } from "../../policy/hosts.js";
import { findMode, isWithinMode } from "../../policy/modes.js";
import type { PermissionMode } from "../../policy/types.js";
import type { Loading } from "../settings.js";
import { isProjects, usableRules, warnOfBadHosts } from "../settings-file.js";
import type { SettingsFile } from "../settings-schema.js";
import type { ClaudeFile } from "./limits.js";

/** Names that Claude Code resolves by the user's plan. */
const PLAN_MODELS = /^(default|best|opusplan)(\[1m\])?$/;

/** `mode` is what the run would start in without this file. */
export function translate(file: ClaudeFile, mode: PermissionMode, loading: Loading): SettingsFile {
  const { source, data } = file;
  const { sandbox, permissions } = data;
  if (sandbox?.enabled === false) {
    loading.ignored(source.name, "sandbox.enabled: false, as only minicoder's own settings turn its sandbox off");
  }
  const model = data.env?.ANTHROPIC_MODEL?.trim() || data.model;
  const isOfPlan = PLAN_MODELS.test(model ?? "");
  if (isOfPlan && model !== "default") loading.ignored(source.name, `model ${model}; name one model instead`);

  const rules = usableRules(permissions ?? {}, source, loading);
  const paths = pathRules(file, loading);
  const hiddenSkills = Object.entries(data.skillOverrides ?? {}).filter(([, state]) => !/^(on|name-only)$/.test(state));
  return {
    model: isOfPlan ? undefined : model,
    effort: data.lockedEffortLevel ?? data.effortLevel,
    autoCompact: data.autoCompactEnabled,
    memory: data.autoMemoryEnabled === false ? false : undefined,
    hooks: data.hooks,
    disableAllHooks: data.disableAllHooks,
    permissions: {
      allow: rules.allow,
      // The sandbox cannot keep a command from reading outside the work dir, so a person has to look at each.
      ask: [...rules.ask, ...(permissions?.blockReadsOutsideWorkingDirectories ? ["Bash"] : [])],
      deny: [...rules.deny, ...paths.deny, ...hiddenSkills.map(([name]) => `Skill(${name})`)],
      defaultMode: stricterMode(file, mode, loading),
      additionalDirectories: permissions?.additionalDirectories,
    },
    sandbox: {
      enabled: sandbox?.enabled || undefined,
      network: networkOf(file, loading),
      allowRead: paths.allowRead,
      allowWrite: paths.allowWrite,
      excludedCommands: sandbox?.excludedCommands,
    },
  };
}

function stricterMode(
  { source, data }: ClaudeFile,
  current: PermissionMode,
  { ignored, warn }: Loading,
): PermissionMode | undefined {
  const named = data.permissions?.defaultMode;
  if (named && !findMode(named))
    warn(`${source.name}: there is no permission mode "${named}", so it counts as manual.`);
  let mode = named ? (findMode(named) ?? "manual") : undefined;
  if (mode && !isStricter(mode, current)) {
    ignored(source.name, `permissions.defaultMode ${named}, as it is looser than ${current}`);
    mode = undefined;
  }
  if ((mode ?? current) !== "auto") return mode;
  // `agent` may limit the main agent's tools, which we cannot, so a person has to look at each call.
  if (data.agent || data.disableAutoMode || data.permissions?.disableAutoMode) return "manual";
  return data.sandbox?.autoAllowBashIfSandboxed === false ? "acceptEdits" : mode;
}

/** Whoever names plan mode wants no edits, so it counts as the strictest. Equal modes pass. */
export function isStricter(mode: PermissionMode, other: PermissionMode): boolean {
  return mode === "plan" || (other !== "plan" && isWithinMode(mode, other));
}

/** Claude Code's sandbox asks about every host that is not listed. A rule on part of a site closes all of it here. */
function networkOf({ source, data }: ClaudeFile, loading: Loading): NonNullable<SettingsFile["sandbox"]>["network"] {
  const { enabled, network } = data.sandbox ?? {};
  const { allowedDomains, deniedDomains = [], deny = [], ask = [], strictAllowlist } = network ?? {};
  const denied = [...deniedDomains, ...deny, ...ask].flatMap((rule) => (typeof rule === "string" ? rule : rule.domain));
  if (!(enabled || allowedDomains || denied.length > 0 || strictAllowlist || network?.allowManagedDomainsOnly)) {
    return undefined;
  }
  const unclear = denied.find((host) => !parseHostEntry(host));
  if (unclear !== undefined) {
    loading.warn(`${source.name}: commands get no network, as the ban on "${oneLine(unclear, 80)}" cannot be kept.`);
    return false;
  }
  warnOfBadHosts(allowedDomains ?? [], source, loading);
  return { allowedDomains, deniedDomains: denied };
}

/** The sandbox's lists of paths. A closed path becomes a deny rule, which binds the file tools too. */
function pathRules(
  { source, data }: ClaudeFile,
  { places, ignored }: Loading,
): Record<"deny" | "allowRead" | "allowWrite", string[]> {
  const { filesystem, credentials } = data.sandbox ?? {};
  const base = isProjects(source) || source.scope === "flag" ? source.base : dirname(source.name);
  const locate = (path: string): string => real(absolutePath(path.replace(/\/\*\*$/, ""), base, places.userHome));
  const opened = (paths: string[] = []): string[] =>
    paths.map(locate).filter((path) => {
      if (path.includes("*")) ignored(source.name, `the sandbox's path ${path}, as only whole folders can be opened`);
      return !path.includes("*");
    });
  const allowRead = opened(filesystem?.allowRead);
  // minicoder's own two folders are secret anyway, and hold what the model is sent to: skills, notes, long output.
  const holes = [...allowRead, places.home, real(places.claudeHome)];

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
    ...unreadable.flatMap((path) => allBut(locate(path), holes)).map((path) => `Read(/${path})`),
    ...[...unwritable, ...(filesystem?.denyWrite ?? [])].map((path) => `Edit(/${locate(path)})`),
  ];
  return { deny, allowRead, allowWrite: opened(filesystem?.allowWrite) };
}

/** A deny rule of ours has no exceptions, so a folder with one inside is denied entry by entry. */
function allBut(path: string, holes: string[]): string[] {
  const hasHole = (folder: string): boolean => holes.some((hole) => hole !== folder && isInside(folder, hole));
  if (!hasHole(path)) return [path];
  const entries = entriesOf(path).map(({ name }) => join(path, name));
  // A rule follows links, and one that leads to a hole would close it.
  const leadsToHole = (entry: string): boolean =>
    holes.some((hole) => hole === entry || (real(entry) !== entry && sharesFiles(real(entry), hole)));
  return entries
    .filter((entry) => !leadsToHole(entry))
    .flatMap((entry) => (hasHole(entry) ? allBut(entry, holes) : entry.replace(/[*?[\]{}\\]/g, "\\$&")));
}

function sharesFiles(a: string, b: string): boolean {
  return isInside(a, b) || isInside(b, a);
}
