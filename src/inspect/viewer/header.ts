// The top of the page: what the session was, its totals, and a tab for each agent.

import { count, oneLine, percent, withCommas } from "../../base/text.js";
import { lastOfType, ofType, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { formatTokens, promptTokens, totalSpend } from "../../session/spend.js";
import type { Agents } from "./agents.js";
import { button, type Child, el, formatSpend, link, prose } from "./dom.js";
import type { Scope } from "./list.js";
import { countFailures, ownSpend } from "./steps.js";

export function renderHeader(agents: Agents, damagedLines: number, setScope: (scope: Scope) => void): HTMLElement {
  const records = agents.all[0]?.records ?? [];
  const { name, title, cwd } = statusOf(records);
  document.title = `${name ?? title} · minicoder inspect`;
  const started = new Date(records[0]?.time ?? 0).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const damage = damagedLines > 0 && `${count(damagedLines, "unreadable line")} skipped`;
  const lost = lostRequests(agents).length;
  const gone = lost > 0 && `the totals include ${count(lost, "request")} of subagents whose logs were deleted`;
  const about = [cwd, started, sessionIdOf(records)?.slice(0, 8), damage, gone].filter(Boolean).join(" · ");
  return el(
    "header.top",
    el("div", el("p.brand", "minicoder inspect"), prose("h1", name ?? title), el("p.quiet", about)),
    totals(agents, setScope),
  );
}

function totals(agents: Agents, setScope: (scope: Scope) => void): HTMLElement {
  const { all, steps, byCost } = agents;
  const spend = totalSpend(all[0]?.records ?? []);
  const peak = steps.reduce((most, step) => Math.max(most, promptTokens(ownSpend(step).usage)), 0);
  const failures = countFailures(steps);
  const misses = steps.filter((step) => step.miss).length;
  const [costliest] = byCost;
  const filter = (scope: Scope, text: string): Child => button(`.${scope}`, () => setScope(scope), text);
  const figure = (label: string, value: Child): Child => el("div", el("dt", label), el("dd", value));
  return el(
    "dl.totals",
    figure("requests", withCommas(steps.length + lostRequests(agents).length)),
    figure("failures", failures > 0 ? filter("failures", withCommas(failures)) : "0"),
    figure(spend.costUsd ? "cost" : "tokens, no price", formatSpend(spend)),
    costliest &&
      figure(
        `costliest: request ${costliest.number}${costliest.log > 0 ? " of a subagent" : ""}`,
        filter("costliest", formatSpend(ownSpend(costliest))),
      ),
    figure("from cache", percent(spend.usage.cacheRead, promptTokens(spend.usage))),
    figure("cache misses", misses > 0 ? filter("misses", withCommas(misses)) : "0"),
    figure("peak context", formatTokens(peak)),
  );
}

/** The requests of subagents whose logs are gone, as in a fork whose original session was deleted. */
function lostRequests({ all }: Agents): LogRecord<"spend">[] {
  const present = new Set(all.map(({ records }) => sessionIdOf(records)));
  return ofType(all[0]?.records ?? [], "spend").filter(({ sessionId }) => !present.has(sessionId));
}

function sessionIdOf(records: LogRecord[]): string | undefined {
  return lastOfType(records, "header")?.sessionId;
}

export function renderTabs({ all }: Agents): HTMLElement[] {
  return all.map(({ log, name, steps, spend }) => {
    const failures = countFailures(steps);
    const tab = link(
      `#${log}/1`,
      el("bdi", oneLine(name, 36)),
      el("span.size", formatSpend(spend)),
      failures > 0 && el("span.tag.failed", `${failures} failed`),
    );
    tab.title = `${name} (${count(steps.length, "request")})`;
    return tab;
  });
}
