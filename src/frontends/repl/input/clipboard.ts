// The desktop's clipboard, through whichever program gives it: /copy, and Ctrl-V for an image.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { Agent } from "../../../agent/agent.js";
import type { Workspace } from "../../../agent/workspace.js";
import { UserError } from "../../../base/errors.js";
import { inert } from "../../../base/terminal-text.js";
import { count, countLines } from "../../../base/text.js";
import { textOf } from "../../../model/content.js";
import { ofType } from "../../../session/chain.js";
import type { Terminal } from "../../../terminal/terminal.js";

const TIMEOUT_MS = 5000;

interface Program {
  argv: [name: string, ...args: string[]];
  /** An environment variable that must be set, since the program needs that desktop or tmux. */
  needs?: string;
}

const WRITERS: Program[] = [
  { argv: ["pbcopy"] },
  { argv: ["wl-copy"], needs: "WAYLAND_DISPLAY" },
  { argv: ["xclip", "-selection", "clipboard"], needs: "DISPLAY" },
  { argv: ["xsel", "--clipboard", "--input"], needs: "DISPLAY" },
  { argv: ["tmux", "load-buffer", "-w", "-"], needs: "TMUX" },
];
const IMAGE_READERS: Program[] = [
  { argv: ["pngpaste", "-"] },
  { argv: ["wl-paste", "--type", "image/png"], needs: "WAYLAND_DISPLAY" },
  { argv: ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"], needs: "DISPLAY" },
];

/** /copy. Gives the line that tells the user what happened. */
export async function copyLastReply({ session, workspace }: Agent, terminal: Terminal): Promise<string> {
  const replies = ofType(session.chain(), "reply").filter(({ aside }) => !aside);
  const text = replies.map(({ content }) => inert(textOf(content))).findLast((reply) => reply.trim() !== "");
  if (!text) throw new UserError("There is no reply to copy yet.");
  const size = count(countLines(text), "line");
  for (const program of installedPrograms(WRITERS, workspace)) {
    if (await runProgram(program, workspace, text)) return `copied ${size} with ${program.argv[0]}`;
  }
  const advice = "wl-copy, xclip or xsel";
  if (!terminal.rich) throw new UserError(`No program gives a clipboard here. Install ${advice}.`);
  // The OSC 52 sequence asks the terminal to copy, which also works over ssh. No terminal says whether it obeyed.
  terminal.write(`\x1b]52;c;${Buffer.from(text).toString("base64")}\x07`);
  return `asked the terminal to copy ${size}; if it does not allow that, install ${advice}`;
}

/** Saves the clipboard's image in the session's temp folder, and gives its path. */
export async function saveImage(workspace: Workspace): Promise<string> {
  const readers = installedPrograms(IMAGE_READERS, workspace);
  if (readers.length === 0) {
    throw new UserError(
      "Pasting an image needs wl-paste, xclip or pngpaste, on a desktop. Drop the file here instead.",
    );
  }
  for (const program of readers) {
    const image = await runProgram(program, workspace);
    // Asked for an image, xclip may answer with the text that it holds.
    if (!image?.subarray(1, 4).equals(Buffer.from("PNG"))) continue;
    const path = join(workspace.shell.tempDir(), `pasted-${randomUUID().slice(0, 8)}.png`);
    writeFileSync(path, image, { flag: "wx", mode: 0o600 });
    return path;
  }
  throw new UserError("There is no image on the clipboard. Paste text with your terminal's own key.");
}

function installedPrograms(programs: Program[], { env, shell }: Workspace): Program[] {
  return programs.filter(({ argv: [name], needs }) => (!needs || env[needs]) && shell.findProgram(name));
}

/** Undefined after a failure. `shell.run` would kill the child that xclip leaves behind to serve the clipboard. */
async function runProgram(
  program: Program,
  { shell, secrets }: Workspace,
  input?: string,
): Promise<Buffer | undefined> {
  const [name, ...args] = program.argv;
  const { failed, stdout } = await execa(shell.findProgram(name) ?? name, args, {
    env: secrets.safeEnv,
    extendEnv: false,
    input: input ?? "",
    // When copying, that lasting child would keep a pipe open, and this call would never end.
    stdout: input === undefined ? "pipe" : "ignore",
    stderr: "ignore",
    encoding: "buffer",
    reject: false,
    timeout: TIMEOUT_MS,
  });
  return failed ? undefined : Buffer.from(stdout ?? []);
}
