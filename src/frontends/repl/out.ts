// /out: all that a tool call gave back.
import { closeSync, readSync } from "node:fs";
import { UserError } from "../../base/errors.js";
import { inert } from "../../base/terminal-text.js";
import { MIB, openFile } from "../../files/files.js";
import { plainText } from "../../shell/plain-text.js";
import type { Shell } from "../../shell/types.js";
import { style, visible } from "./editor/style.js";
import { diffRows } from "./render/diff.js";
import type { View } from "./view.js";

const MAX_SHOWN_BYTES = 4 * MIB;

export function showOutput(number: string, view: View, shell: Shell): void {
  const { calls } = view;
  const call = number ? calls[Number(number) - 1] : calls.at(-1);
  if (calls.length === 0) throw new UserError("No tool has run in this session yet.");
  if (!call) throw new UserError(`Give a number from 1 to ${calls.length}, or none for the last call.`);
  const { diff, command } = call.details ?? {};
  view.print(style.dim(visible(`  ${call.name.toLowerCase()} ${call.label}`)));
  const spill = command?.spillPath && shell.hostPath(command.spillPath);
  const whole = spill ? readSpill(spill) : undefined;
  view.print(diff ? diffRows(diff).join("\n") : inert(whole ?? call.text).trimEnd());
  if (spill && whole === undefined) view.remark("the file with the whole output is gone; this is what the model got");
}

function readSpill(path: string): string | undefined {
  const file = openFile(path);
  if (!file) return undefined;
  try {
    const bytes = Buffer.alloc(Math.min(file.size, MAX_SHOWN_BYTES));
    readSync(file.descriptor, bytes, 0, bytes.length, file.size - bytes.length);
    const rest = file.size > bytes.length ? `\n[these are the last 4 MiB of ${path}]` : "";
    return plainText(bytes.toString()) + rest;
  } finally {
    closeSync(file.descriptor);
  }
}
