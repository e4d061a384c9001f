// Tells a search that found nothing from a stage that failed. Both exit with 1.
import { basename } from "node:path";
import type { Pipeline, SyntaxNode } from "unbash";
import { attempt } from "../base/errors.js";

/** These exit with 2 or more on an error. */
const SEARCH = /^([efz]?grep|rg|git grep|pgrep)\b(?!-)/;

/**
 * Bash gives a pipe's exit codes, but not which pipe they are of. So the result says yes only if every pipe of that
 * length in the command has a search at that stage, and a real failure is never taken for one.
 */
export async function findSearches(command: string): Promise<(stage: number, stages: number) => boolean> {
  const { forEachChild, parse } = await import("unbash");
  const pipes: Pipeline[] = [];
  function collect(node: SyntaxNode): void {
    if (node.type === "Pipeline") pipes.push(node);
    forEachChild(node, collect);
  }
  // The pipes in text that is evaluated are not seen, nor those in a command that is nested too deeply.
  const isRead = !/\beval\b/.test(command) && attempt(() => collect(parse(command)) ?? true);
  return (stage, stages) => {
    const alike = isRead ? pipes.filter(({ commands }) => commands.length === stages) : [];
    return alike.length > 0 && alike.every(({ commands }) => isSearch(commands[stage - 1]));
  };
}

function isSearch(node: SyntaxNode | undefined): boolean {
  if (node?.type !== "Command" || !node.name) return false;
  // A redirection from a missing file exits with 1 too.
  if (node.redirects.some(({ operator }) => operator === "<")) return false;
  return SEARCH.test(`${basename(node.name.value)} ${node.args[0]?.text}`);
}
