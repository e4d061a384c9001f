// Decides whether a call runs, asks or is denied.
import { ALLOW, allowHint, ask, askUser, denyOrAsk, type Finding, type PolicyState, rulesFor } from "./findings.js";
import { type HostList, HTTPS_PORT, judgeHost, matchesDomain, parseAuthority } from "./hosts.js";
import { judgeCommand } from "./judge-command.js";
import { judgePath } from "./judge-path.js";
import { coversWholeTool, matchesWords, parseRule, type Rule } from "./rules.js";
import type { Access, HookDecision, Verdict } from "./types.js";

export async function judge(given: PolicyState, tool: string, access: Access[], hook?: HookDecision): Promise<Verdict> {
  const asRule = (): Rule => parseRule({ rule: tool, base: given.places.cwd }, "allow");
  const state = hook === "confined" ? { ...given, rules: [...given.rules, asRule()] } : given;
  const findings = await Promise.all(access.map((each) => judgeAccess(state, tool, each)));
  findings.push(denyOrAsk(rulesFor(state, tool).filter(coversWholeTool)) ?? ALLOW);
  if (hook === "ask") findings.push(askUser("a hook asks for approval", "Change the hook to allow it."));

  const denial = findings.find(({ decision }) => decision === "deny");
  if (denial) return denial;
  const approved = hook === "allow" || state.mode === "bypassPermissions";
  const questions = findings.flatMap((each) => (each.decision === "ask" && (each.needsUser || !approved) ? each : []));
  const first = questions.find((each) => each.needsUser) ?? questions[0];
  if (!first) return ALLOW;
  const reason = [...new Set(questions.map((each) => each.reason))].join("; ");
  if (state.mode === "dontAsk")
    return { decision: "deny", reason: `${reason}, and dontAsk mode never asks. ${first.hint}` };
  return { decision: "ask", reason, hint: first.hint, always: questions.length === 1 ? first.always : undefined };
}

async function judgeAccess(state: PolicyState, tool: string, access: Access): Promise<Finding> {
  const rules = rulesFor(state, tool);
  const matching = (matches: (specifier: string, exact?: boolean) => boolean): Rule[] =>
    rules.filter(({ specifier, exact }) => specifier === undefined || matches(specifier, exact));
  switch (access.kind) {
    case "read":
    case "write":
      return judgePath(state, tool, access.kind === "write", access.path);
    case "command":
      return judgeCommand(state, tool, access.command, access.unsandboxed ?? false);
    case "named":
      return denyOrAsk(matching((name) => matchesWords(name, access.name))) ?? ALLOW;
    case "host": {
      const host = access.host.toLowerCase().replace(/\.(?=$|:)/, "");
      const found = matching((specifier, exact) => matchesDomain(specifier, host, exact));
      const rule = `${tool}(domain:${host})`;
      const listed = state.hosts && judgeUnderList(state, state.hosts, found, rule, { ...access, host });
      return denyOrAsk(found) ?? listed ?? unlessAllowed(state, found, `it contacts ${host}`, rule, host);
    }
    case "external": {
      // A specifier cannot be checked against an MCP call. So with one, an allow rule never matches and any other always.
      const found = rules.filter((rule) => rule.behavior !== "allow" || coversWholeTool(rule));
      return unlessAllowed(state, found, `${tool} acts outside the sandbox`, tool, `every call of ${tool}`);
    }
    case "consent":
      return askUser("it is a question for the user", "It needs a person or a host to answer.");
  }
}

function unlessAllowed(state: PolicyState, matching: Rule[], reason: string, rule: string, what: string): Finding {
  if (matching.length > 0) return denyOrAsk(matching) ?? ALLOW;
  return ask(reason, allowHint(state, rule), { description: `${what}, for this run`, rules: [rule] });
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
  return askUser(
    `it contacts ${host}, which is not on the allow-list`,
    "Add it to sandbox.network.allowedDomains.",
    always,
  );
}
