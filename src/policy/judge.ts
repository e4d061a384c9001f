// Decides whether a call runs, asks or is denied.
import { ALLOW, allowHint, ask, type Finding, firm, objection, type PolicyState, rulesFor } from "./findings.js";
import { type HostList, HTTPS_PORT, judgeHost, matchesDomain, parseAuthority } from "./hosts.js";
import { judgeCommand } from "./judge-command.js";
import { judgePath } from "./judge-path.js";
import { coversWholeTool, matchesWords, parseRule, type Rule } from "./rules.js";
import type { Access, HookDecision, Verdict } from "./types.js";

export async function judge(given: PolicyState, tool: string, access: Access[], hook?: HookDecision): Promise<Verdict> {
  const asRule = (): Rule => parseRule({ rule: tool, base: given.places.cwd }, "allow");
  const standing = hook === "confined" ? { ...given, rules: [...given.rules, asRule()] } : given;
  const findings = await Promise.all(access.map((each) => judgeAccess(standing, tool, each)));
  findings.push(objection(rulesFor(standing, tool).filter(coversWholeTool)) ?? ALLOW);
  if (hook === "ask") findings.push(firm("a hook asks for approval", "Change the hook to allow it."));

  const denial = findings.find(({ decision }) => decision === "deny");
  if (denial) return denial;
  const approved = hook === "allow" || standing.mode === "bypassPermissions";
  const questions = findings.flatMap((each) => (each.decision === "ask" && (each.firm || !approved) ? each : []));
  const first = questions.find((each) => each.firm) ?? questions[0];
  if (!first) return ALLOW;
  const reason = [...new Set(questions.map((each) => each.reason))].join("; ");
  if (standing.mode === "dontAsk")
    return { decision: "deny", reason: `${reason}, and dontAsk mode never asks. ${first.hint}` };
  return { decision: "ask", reason, hint: first.hint, always: questions.length === 1 ? first.always : undefined };
}

async function judgeAccess(standing: PolicyState, tool: string, access: Access): Promise<Finding> {
  const rules = rulesFor(standing, tool);
  const matching = (matches: (specifier: string, exact?: boolean) => boolean): Rule[] =>
    rules.filter(({ specifier, exact }) => specifier === undefined || matches(specifier, exact));
  switch (access.kind) {
    case "read":
    case "write":
      return judgePath(standing, tool, access.kind === "write", access.path);
    case "command":
      return judgeCommand(standing, tool, access.command, access.unsandboxed ?? false);
    case "named":
      return objection(matching((name) => matchesWords(name, access.name))) ?? ALLOW;
    case "host": {
      const host = access.host.toLowerCase().replace(/\.(?=$|:)/, "");
      const found = matching((specifier, exact) => matchesDomain(specifier, host, exact));
      const rule = `${tool}(domain:${host})`;
      const listed = standing.hosts && judgeUnderList(standing, standing.hosts, found, rule, { ...access, host });
      return objection(found) ?? listed ?? unlessAllowed(standing, found, `it contacts ${host}`, rule, host);
    }
    case "external": {
      // Nothing here can check a specifier, so one never allows and always objects.
      const found = rules.filter((rule) => rule.behavior !== "allow" || coversWholeTool(rule));
      return unlessAllowed(standing, found, `${tool} acts outside the sandbox`, tool, `every call of ${tool}`);
    }
    case "consent":
      return firm("it is a question for the user", "It needs a person or a host to answer.");
  }
}

function unlessAllowed(standing: PolicyState, matching: Rule[], reason: string, rule: string, what: string): Finding {
  if (matching.length > 0) return objection(matching) ?? ALLOW;
  return ask(reason, allowHint(standing, rule), { description: `${what}, for this run`, rules: [rule] });
}

/** Under a written list, neither a rule for the whole tool nor a mode lets a request reach a host that nobody named. */
function judgeUnderList(
  { rules, answers }: PolicyState,
  list: HostList,
  matching: Rule[],
  rule: string,
  { host, port }: Access & { kind: "host" },
): Finding | undefined {
  const named = parseAuthority(host);
  const target = named && { host: named.host, port: port ?? named.port ?? HTTPS_PORT };
  const verdict = target && judgeHost(list, rules, target, answers);
  if (verdict === "declined") return { decision: "deny", reason: `the user said no to ${host}` };
  if (verdict === "denied")
    return { decision: "deny", reason: `sandbox.network.deniedDomains or a rule denies ${host}` };
  if (verdict === "allowed" || !matching.every(coversWholeTool)) return ALLOW;
  if (list.isDefault) return undefined;
  const always = { description: `${host}, for this run`, rules: [rule] };
  return firm(
    `it contacts ${host}, which is not on the allow-list`,
    "Add it to sandbox.network.allowedDomains.",
    always,
  );
}
