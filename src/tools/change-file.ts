// What Write and Edit share: each only says what a file's new text is.

import { existsSync } from "node:fs";
import type { ToolContext } from "../agent/context.js";
import type { Tool } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { ToolError } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { count } from "../base/text.js";
import { diffHunks } from "../files/diff.js";
import { decodeText, EMPTY_FILE, encodeText, firstUnwritable, type TextFile } from "../files/encoding.js";
import { MIB, readBytes } from "../files/files.js";
import { displayPath } from "../files/paths.js";
import { backupFolder } from "../files/places.js";
import { writeFileSafely } from "../files/safe-write.js";
import { withPlainEndings } from "../files/splice.js";
import { createFileTarget } from "./file-target.js";
import { fileViews, howMuchSeen, recordSeen } from "./seen.js";

export const MAX_EDIT_BYTES = 64 * MIB;
/** The diff of each change is stored in the session. */
const MAX_STORED_DIFF_CHARACTERS = 20_000;
/** Hooks and SDK hosts get a file's old text up to this size. */
const MAX_REPORTED_BYTES = MIB;

/** A file before the change. One that does not exist has no `bytes` and is empty. */
export interface OldFile extends TextFile {
  path: string;
  /** For messages. */
  name: string;
  bytes?: Buffer;
  /** The text with "\n" line endings, as the model sees it. */
  plain: string;
  seen: ReturnType<typeof howMuchSeen>;
}

export interface Change {
  text: string;
  /** The part of `text` that the model wrote. */
  added: string;
  /** For the model. */
  report: string;
  /** The tool's own fields of `details.response`. */
  response: JsonObject;
}

/** The members of a tool that changes one file in the way that `plan` says. What `plan` throws changes nothing. */
export function changesFile<Input extends { file_path: string }>(
  workspace: Workspace,
  plan: (input: Input, old: OldFile, context: ToolContext) => Change,
): Pick<Tool<Input>, "label" | "access" | "preview" | "run" | "restoresSecrets"> {
  const target = createFileTarget("write", workspace);
  const { secrets } = workspace;

  /** `plan` works on the file as the model sees it, with its secrets masked, so no change can cut into one. */
  async function planChange(input: Input, old: OldFile, context: ToolContext): Promise<Change> {
    const masked = secrets.hide(old.text);
    const visible = masked === old.text ? old : { ...old, text: masked, plain: withPlainEndings(masked) };
    const change = plan(input, visible, context);
    const { text, strays } = secrets.restore(change.text, old.text);
    const refusal = await secrets.refusalOf(strays, context.signal);
    if (refusal) throw new ToolError(refusal);
    return { ...change, text };
  }

  return {
    restoresSecrets: true,
    label: target.label,
    access: target.access,

    async preview(input, context) {
      const path = target.locate(input, context);
      try {
        const old = openOldFile(path, context);
        const { text } = await planChange(input, old, context);
        const { diff } = await diffHunks(old.plain, withPlainEndings(text));
        return diff ? { diff } : { text: old.bytes ? "No line's text changes." : "An empty file." };
      } catch (error) {
        // The error goes to the model before anyone is asked, so it must not tell of a file that is off limits.
        if (workspace.policy.canRead(path)) throw error;
        return { text: JSON.stringify(input, null, 2) };
      }
    },

    async run(input, context) {
      // Making it again would leave the user with two projects.
      if (!existsSync(context.cwd)) throw new ToolError(`Not run: the work dir ${context.cwd} no longer exists.`);
      const old = openOldFile(await target.permitted(input, context), context);
      const { path, name } = old;
      const { text, added, report, response } = await planChange(input, old, context);
      if (old.bytes && text === old.text) {
        return { text: `${name} already has this content.`, details: { summary: "unchanged" } };
      }
      expectWritable(added, old);
      const bytes = encodeText({ ...old, text });
      await workspace.shell.asUser(() => writeFileSafely(path, bytes, { backupDir: backupFolder(workspace.places) }));
      if (old.seen === "all") recordSeen(context, path, bytes);

      const { diff, hunks, ...lines } = await diffHunks(old.plain, withPlainEndings(text), MAX_STORED_DIFF_CHARACTERS);
      const counts = lines.added === undefined ? "changed" : `+${lines.added} -${lines.removed}`;
      const summary = old.bytes ? counts : `new, ${count(lines.added ?? 0, "line")}`;
      const shared = {
        filePath: path,
        originalFile: old.bytes && old.bytes.length <= MAX_REPORTED_BYTES ? old.plain : null,
        structuredPatch: old.bytes ? hunks : [],
      };
      return { text: report, details: { summary, changed: path, diff, response: { ...response, ...shared } } };
    },
  };
}

function openOldFile(path: string, context: ToolContext): OldFile {
  const name = displayPath(context.cwd, path);
  const bytes = readBytes(path, MAX_EDIT_BYTES);
  const file = bytes ? decodeText(bytes) : EMPTY_FILE;
  if (!file) throw new ToolError(`${name} is a binary file, with NUL or other control bytes. Use a command.`);
  const plain = withPlainEndings(file.text);
  const seen = bytes && plain ? howMuchSeen(fileViews(context, path), bytes, plain.length) : "all";
  return { ...file, path, name, bytes, plain, seen };
}

function expectWritable(added: string, old: OldFile): void {
  const character = firstUnwritable(added, old.encoding);
  if (character === undefined) return;
  throw new ToolError(
    `${old.name} seems to be in ${old.encoding}, where "${character}" cannot be written. Nothing was changed. Use ASCII or an escape, or convert the file with iconv first.`,
  );
}
