import type { Agent } from "../../agent/agent.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { EVERY_HOST, entryFor, HTTPS_PORT, parseHostEntry } from "../../policy/hosts.js";
import { MODE_SUMMARIES, parseMode } from "../../policy/modes.js";
import type { Policy } from "../../policy/policy.js";
import { type Behavior, splitRules } from "../../policy/rules.js";
import { PERMISSION_MODES } from "../../policy/types.js";

const USAGE =
  "/permissions allow|ask|deny|remove RULE changes the rules for this run; settings.json keeps them for good.";

export function permissionCommands(agent: Agent): LoadedCommand[] {
  const { policy } = agent.workspace;
  return [
    {
      name: "mode",
      aliases: ["approvals"],
      atOnce: true,
      needsPerson: true,
      description: "show or change the permission mode",
      argumentHint: "[MODE]",
      run(args) {
        if (!args.trim()) {
          const rows = PERMISSION_MODES.map((mode) => [
            mode === policy.mode ? `${mode} (now)` : mode,
            MODE_SUMMARIES[mode],
          ]);
          return { table: [["mode", "what it does"], ...rows] };
        }
        policy.setMode(parseMode(args.trim()));
        return `${policy.mode}: ${MODE_SUMMARIES[policy.mode]}`;
      },
    },
    {
      name: "network",
      atOnce: true,
      needsPerson: true,
      description: "let commands reach a host, or the whole network, in this project",
      argumentHint: "HOST|open",
      run: (args) => openNetwork(policy, args.trim()),
    },
    {
      name: "permissions",
      aliases: ["allowed-tools"],
      atOnce: true,
      needsPerson: true,
      description: "show the permission rules, or change them for this run",
      argumentHint: "[...]",
      run(args) {
        const [, action = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(args.trim()) ?? [];
        if (!action) return describe(policy);
        if (!/^(allow|ask|deny|remove)$/.test(action) || !rest) throw new UserError(USAGE);
        if (action === "remove" && policy.answers.forget(rest)) return `Forgot this project's answer about ${rest}.`;
        if (action !== "remove") policy.addRules(action as Behavior, splitRules(rest));
        else if (!policy.remove(rest)) throw new UserError(`There is no rule ${rest}. /permissions lists them.`);
        agent.catalogue.warnOfIdleRules();
        return `${action === "remove" ? "Removed" : `Added ${action}`} ${rest} for this run.`;
      },
    },
  ];
}

function openNetwork({ hosts, answers }: Policy, wanted: string): string {
  if (!hosts) return "There is no host allow-list in this run.";
  if (wanted === "open" && !hosts.isDefault) {
    throw new UserError("A list from sandbox.network or --network is in force. Start with --network open instead.");
  }
  const { host, port } = parseHostEntry(wanted) ?? {};
  if (!host || host.startsWith("*") || (host === "localhost" && !port)) {
    throw new UserError("Give a host such as example.com or localhost:5432, or `open` for the whole network.");
  }
  const subject = wanted === "open" ? EVERY_HOST : entryFor({ host, port: port ?? HTTPS_PORT });
  answers.save({ kind: "host", subject, allowed: true });
  const reach = wanted === "open" ? "the whole network" : subject;
  return `New commands in this project may reach ${reach}. \`/permissions remove ${subject}\` takes that back.`;
}

function describe({ mode, rules, roots, excludedCommands, answers }: Policy): CommandOutput {
  return {
    table: [
      ["kind", "what"],
      ["mode", `${mode}: ${MODE_SUMMARIES[mode]}`],
      ...roots.work.map((path) => ["work dir", path]),
      ...rules.map(({ behavior, rule, exact }) => [exact ? "approved" : behavior, rule]),
      ...excludedCommands.map((pattern) => ["unsandboxed", pattern]),
      ...answers.all().map(({ kind, subject, allowed }) => [`${allowed ? "yes" : "no"} to ${kind}`, subject]),
    ],
    text: USAGE,
  };
}
