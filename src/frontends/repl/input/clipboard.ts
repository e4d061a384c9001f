// The desktop's clipboard, through whichever program gives it: /copy, and Ctrl-V for an image.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { Workspace } from "../../../agent/workspace.js";
import { UserError } from "../../../base/errors.js";
import { startDeadline } from "../../../base/time.js";

const DEADLINE_SECONDS = 5;

interface Program {
  argv: [name: string, ...args: string[]];
  /** The variable that says that its kind of desktop is there. */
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

/** Gives the name of the program that took the text, if one did. */
export async function copyText(text: string, workspace: Workspace): Promise<string | undefined> {
  for (const program of usable(WRITERS, workspace)) {
    if (await run(program, workspace, text)) return program.argv[0];
  }
  return undefined;
}

/** Saves the clipboard's image in the session's temp folder, and gives its path. */
export async function saveImage(workspace: Workspace): Promise<string> {
  const readers = usable(IMAGE_READERS, workspace);
  if (readers.length === 0) {
    throw new UserError(
      "Pasting an image needs wl-paste, xclip or pngpaste, on a desktop. Drop the file here instead.",
    );
  }
  for (const program of readers) {
    const image = await run(program, workspace);
    // Asked for an image, xclip may answer with the text that it holds.
    if (!image?.subarray(1, 4).equals(Buffer.from("PNG"))) continue;
    const path = join(workspace.shell.tempDir(), `pasted-${randomUUID().slice(0, 8)}.png`);
    writeFileSync(path, image, { flag: "wx", mode: 0o600 });
    return path;
  }
  throw new UserError("There is no image on the clipboard. Paste text with your terminal's own key.");
}

function usable(programs: Program[], { env, shell }: Workspace): Program[] {
  return programs.filter(({ argv: [name], needs }) => (!needs || env[needs]) && shell.findProgram(name));
}

/** Gives the output, or undefined after a failure. Not through the shell, which would end the child that holds a copy. */
async function run(program: Program, { shell, secrets }: Workspace, input?: string): Promise<Buffer | undefined> {
  const [name, ...args] = program.argv;
  const deadline = startDeadline(DEADLINE_SECONDS);
  const { failed, stdout } = await execa(shell.findProgram(name) ?? name, args, {
    env: secrets.safeEnv,
    extendEnv: false,
    input: input ?? "",
    // That child would keep a pipe open.
    stdout: input === undefined ? "pipe" : "ignore",
    stderr: "ignore",
    encoding: "buffer",
    reject: false,
    cancelSignal: deadline.signal,
  });
  deadline.cancel();
  return failed ? undefined : Buffer.from(stdout ?? []);
}
