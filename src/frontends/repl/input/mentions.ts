// `@path` in a request.

import { existsSync } from "node:fs";
import type { Agent } from "../../../agent/agent.js";
import { absolutePath } from "../../../files/paths.js";
import type { Places } from "../../../files/places.js";
import type { InputBlock } from "../../../model/types.js";
import { attachFile } from "../../../tools/attach.js";
import { style } from "../editor/style.js";
import type { View } from "../view.js";

const MENTION = /(?<=^|[\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))/g;

/** A word that names no file, such as "@types/node", is only text. */
export function mentions(typed: string, { cwd, userHome }: Places): { path: string; exists: boolean }[] {
  const found = Array.from(typed.matchAll(MENTION), ([, quoted, bare = ""]) => {
    const word = quoted ?? bare.replaceAll("\\ ", " ");
    const trimmed = word.replace(/('s)?[.,;:!?)]*$/, "");
    const path = [word, trimmed].find((each) => each && existsSync(absolutePath(each, cwd, userHome)));
    return { path: path ?? trimmed, exists: path !== undefined };
  });
  return [...new Map(found.map((mention) => [mention.path, mention])).values()];
}

export async function attachments(typed: string, agent: Agent, view: View): Promise<InputBlock[]> {
  const all: InputBlock[] = [];
  for (const { path, exists } of mentions(typed, agent.workspace.places)) {
    if (exists) {
      const { blocks, summary } = await attachFile(path, agent.context(), agent);
      view.remark(`attached ${path}${summary && ` (${summary})`}`, style.dim);
      all.push(...blocks);
    } else if (/\.\w+$/.test(path)) view.remark(`there is no file ${path}, so nothing was attached`, style.yellow);
  }
  return all;
}
