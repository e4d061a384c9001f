// The lines that open a run, end a turn and end the run, and /status.

import { relative } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { TurnResult } from "../../agent/events.js";
import { type Highlight, inventoryOf } from "../../agent/extension.js";
import { count, oneLine } from "../../base/text.js";
import { VERSION } from "../../base/version.js";
import { homePath } from "../../files/paths.js";
import { shellQuote } from "../../policy/rules.js";
import { contextTokens } from "../../session/size.js";
import { formatCost, formatTokens, totalSpend } from "../../session/spend.js";
import { listSessions } from "../../session/store.js";
import { NARROW, style, visible } from "../../terminal/text.js";
import { age, duration, remark } from "./render/lines.js";
import type { View } from "./view.js";

export async function showStart({ workspace, extensions, model, session }: Agent, view: View): Promise<void> {
  const { places, policy, shell } = workspace;
  const sandbox = await shell.sandbox();
  const files = inventoryOf(extensions, "instructionFiles");
  const loaded = files.map((path) => homePath(path, places.userHome)).join(", ");
  const [last] = session.saved ? [] : listSessions(places.home, places.cwd);
  const facts = [VERSION, model.name, homePath(places.cwd, places.userHome)];
  if (loaded) facts.push(`${loaded} loaded`);
  const lines = [`minicoder ${facts.join(" · ")}`, `mode: ${policy.mode} · sandbox: ${sandbox.label} · /help`];
  if (last) lines.push(`last session: "${oneLine(last.name ?? last.title, 40)}" · ${age(last.updatedAt)} (/resume 1)`);
  const text = remark(lines.join("\n"), view.terminal.width, "");
  view.print(style.bold("minicoder") + style.dim(text.slice("minicoder".length)));
  if (sandbox.tier === "off") view.trouble("warning", "commands are not confined: the sandbox is off.");
  if (sandbox.tier === "none") {
    view.trouble("warning", "no sandbox works here, so commands are not confined and ask first.");
  }
}

export async function describeStatus({ model, session, settings, workspace }: Agent): Promise<string> {
  const { places, policy, shell } = workspace;
  const { name, turns } = session.status();
  const facts = [session.id.slice(0, 8), name && `"${name}"`, count(turns, "turn")];
  return [
    `model: ${model.name}`,
    `effort: ${settings.effort ?? "the model's default"}`,
    `endpoint: ${model.baseUrl} (${model.api})`,
    `mode: ${policy.mode}`,
    `sandbox: ${(await shell.sandbox()).label}`,
    `folder: ${homePath(places.cwd, places.userHome)}`,
    `session: ${facts.filter(Boolean).join(" · ")}`,
  ].join("\n");
}

export function showTurnEnd(result: TurnResult, agent: Agent, view: View): void {
  const { stop, error = "", receipt, steps, durationMs } = result;
  const { stoppedByUser, terminal } = view;
  view.settle();
  view.leaveGap();
  if (stop === "interrupted") view.remark(stoppedByUser ? "stopped" : error, style.yellow);
  else if (stop !== "done") view.trouble("error", error);
  const highlights = agent.extensions.flatMap((extension) => extension.receiptHighlights?.() ?? []);
  for (const line of receipt) view.remark(line, (text) => highlight(text, highlights));
  if (steps === 0) return;
  const tokens = contextTokens(agent.session.chain());
  const window = agent.model.contextWindow;
  const share = `${Math.round((tokens / window) * 100) || "<1"}%`;
  const turn = formatCost(result);
  const session = formatCost(totalSpend(agent.session.records));
  const size = `${formatTokens(tokens)}/${formatTokens(window)}`;
  const narrow = `${session} total · ctx ${share}`;
  const wide = `${turn} turn · ${session} session · context ${size} (${share})`;
  view.remark(`${duration(durationMs)} · ${terminal.width < NARROW ? narrow : wide}`, style.dim);
}

function highlight(text: string, highlights: Highlight[]): string {
  // The longest text is highlighted first, since one path can be the start of another.
  const [longest, ...others] = highlights.toSorted((a, b) => b.text.length - a.text.length);
  if (!longest) return text;
  const parts = text.split(longest.text).map((part) => highlight(part, others));
  return parts.join(style[longest.style](longest.text));
}

export function showResumeCommand({ session, workspace: { places } }: Agent, view: View, startedWith?: string[]): void {
  if (!session.saved) return;
  const path = relative(process.cwd(), places.cwd);
  const dir = path.startsWith("..") ? places.cwd : path && `./${path}`;
  const words = ["minicoder", ...(startedWith ?? (dir ? [dir] : [])), "-r", session.id.slice(0, 8)];
  view.print(`${style.dim("resume with:")} ${visible(words.map(shellQuote).join(" "))}`);
}
