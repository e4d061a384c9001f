// Asks once whether a project's file may run code or loosen the policy, and keeps the answer until that changes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Question } from "../agent/context.js";
import type { Workspace } from "../agent/workspace.js";
import { attempt } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import { oneLine } from "../base/text.js";
import { displayPath } from "../files/paths.js";
import { writeAnswer } from "../policy/answers.js";

export interface TrustOptions extends Pick<Workspace, "places" | "warn"> {
  /** --trust: for this run, and nothing is saved. */
  trustAll: boolean;
  names?: OptionNames;
  /** Absent when no person can answer. */
  ask?(question: Question): Promise<string | undefined>;
}

export function createTrust({ places, trustAll, names = FLAG_NAMES, ask, warn }: TrustOptions): Workspace["trust"] {
  const answers = new Map<string, Promise<boolean>>();

  async function decide(file: string, lines: string[], content: string): Promise<boolean> {
    // One file for each answer, so that agents side by side never overwrite each other's.
    const record = join(places.home, "trust", sha256(content).slice(0, 32));
    const name = displayPath(places.cwd, file);
    const saved = attempt(() => readFileSync(record, "utf8").split("\n")[0]);
    // Line breaks are escaped, so that a project cannot forge lines of the question.
    const items = lines.map((line) => `- ${line.replaceAll("\n", "\\n")}`);
    const detail = [`${name} wants to:`, ...items].join("\n");
    const answer = saved || (await ask?.({ text: `trust ${name}?`, detail, confirm: true }));
    const isAnswer = answer === "y" || answer === "n";
    if (isAnswer && !saved) writeAnswer(record, `${answer}\n${file}\n${detail}\n`, warn);
    if (answer === "y") return true;

    const skipped = oneLine(lines[0] ?? "", 80) + (lines.length > 1 ? `, and ${lines.length - 1} more` : "");
    const advice = isAnswer ? `Delete ${record} to be asked again.` : `Check the file, then pass ${names.trust}.`;
    warn(`${name} is not trusted, so this was skipped: ${skipped}. ${advice}`);
    return false;
  }

  return async (file, lines) => {
    if (trustAll || lines.length === 0) return true;
    const content = JSON.stringify([file, lines]);
    const answer = answers.get(content) ?? decide(file, lines, content);
    answers.set(content, answer);
    return answer;
  };
}
