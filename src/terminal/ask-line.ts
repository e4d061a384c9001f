// One question at a terminal, for when the REPL's own is not open.
import { createInterface } from "node:readline";

export type AskLine = (prompt: string, how?: { hidden?: boolean; signal?: AbortSignal }) => Promise<string | undefined>;

/** Undefined after Ctrl-C, Ctrl-D or the signal. A `hidden` answer is not echoed. */
export const askLine: AskLine = (prompt, { hidden, signal } = {}) => {
  const { stdin, stderr } = process;
  const lines = createInterface({ input: stdin, output: hidden ? undefined : stderr, terminal: true, prompt, signal });
  if (hidden) stderr.write(prompt);
  else lines.prompt();
  let answer: string | undefined;
  lines.once("line", (line) => {
    answer = line.trim();
    lines.close();
  });
  return new Promise((resolve) => {
    lines.once("close", () => {
      if (hidden || answer === undefined) stderr.write("\n");
      resolve(answer);
    });
  });
};
