// Files that a request names, to be sent with it: `@path`, and the path of an image that was dropped on the terminal.

import { existsSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { attempt, messageOf } from "../../base/errors.js";
import { unquoted } from "../../base/text.js";
import { absolutePath, realPath } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import type { InputBlock } from "../../model/types.js";
import { attachFile } from "../../tools/attach.js";

export interface Mention {
  path: string;
  exists: boolean;
  /** The file was dropped on the terminal, not named with "@". That approves reading it outside the work dir. */
  dropped?: boolean;
}

const MENTION = /(?<=^|[\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))/g;
/** More paths than this in one paste are a listing, not a drop. */
const MAX_DROPPED_IMAGES = 20;
const IMAGE_SUFFIX = /\.(?:png|jpe?g|gif|webp)/;
const IMAGE_NAME = new RegExp(`${IMAGE_SUFFIX.source}$`, "i");
/** A path may hold unescaped spaces, so this lookahead tries each possible start, also inside an earlier match. */
const IMAGE_PATH = new RegExp(
  String.raw`(?=((?:(?<!@)['"]|(?<=^|[\s(]))(?:~?/|file://).{1,1000}?${IMAGE_SUFFIX.source}['"]?)(?![\w/]|\.\w))`,
  "gi",
);

/** A word that names no file, such as "@types/node", is only text. */
export function mentions(typed: string, { cwd, userHome }: Places): Mention[] {
  return Array.from(typed.matchAll(MENTION), ([, quoted, bare = ""]) => {
    const word = quoted ?? bare.replaceAll("\\ ", " ");
    const trimmed = word.replace(/('s)?[.,;:!?)]*$/, "");
    const path = [word, trimmed].find((each) => each && existsSync(absolutePath(each, cwd, userHome)));
    return { path: path ?? trimmed, exists: path !== undefined };
  });
}

/** Terminals write a dropped file's path bare, in quotes, with backslashes or as a URL. */
export function droppedImages(typed: string, { cwd, userHome }: Places): Mention[] {
  // The real path is checked, so that a symlink named like an image cannot attach a file of another kind.
  function isImage(path: string): boolean {
    const real = realPath(absolutePath(path, cwd, userHome));
    return IMAGE_NAME.test(real) && statSync(real).isFile();
  }
  return [...typed.matchAll(IMAGE_PATH)].flatMap(([, written = ""]) => {
    const spellings = [written, unquoted(written)].map((word) => attempt(() => fileURLToPath(word)) ?? word);
    const path = spellings.find((each) => attempt(() => isImage(each)));
    return path ? [{ path, exists: true, dropped: true }] : [];
  });
}

/** Whether a paste is only dropped images. A path in any other paste is someone else's text, and attaches nothing. */
export function isOnlyImagePaths(text: string): boolean {
  const suffixes = text.match(new RegExp(IMAGE_SUFFIX, "gi")) ?? [];
  if (suffixes.length > MAX_DROPPED_IMAGES) return false;
  const lines = text.trim().split("\n");
  const paths = lines.map((line) => line.trimEnd().replace(/^['"]|['"]$/g, ""));
  return paths.every((path) => /^(~?\/|file:)/.test(path) && IMAGE_NAME.test(path));
}

/** Reads the files, and tells the user of each. A dropped image that cannot be attached only ever gives a warning. */
export async function attachments(
  named: Mention[],
  agent: Agent,
  signal: AbortSignal,
  onFailure: "warn" | "throw",
): Promise<InputBlock[]> {
  const context = agent.context(signal);
  const all: InputBlock[] = [];
  for (const { path, exists, dropped } of new Map(named.map((mention) => [mention.path, mention])).values()) {
    if (!exists) {
      if (/\.\w+$/.test(path)) context.notify(`there is no file ${path}, so nothing was attached`, "warning");
      continue;
    }
    try {
      const reader = dropped ? await approvingRead(path, agent, context) : context;
      const { blocks, summary } = await attachFile(path, reader, agent);
      context.notify(`attached ${path}${summary && ` (${summary})`}`);
      all.push(...blocks);
    } catch (error) {
      if (onFailure === "throw" && !dropped) throw error;
      context.notify(messageOf(error), "warning");
    }
  }
  return all;
}

/** A context that approves reading outside the work dir. The user's rules and secret folders still ask or deny. */
async function approvingRead(path: string, { workspace: { policy } }: Agent, context: Context): Promise<Context> {
  const real = policy.roots.locate(path);
  const { decision } = await policy.judge("Read", [{ kind: "read", path: real }], "allow");
  const isHarmless = decision === "allow" && !policy.roots.secretAround(real);
  return isHarmless ? { ...context, ask: async () => "y" } : context;
}
