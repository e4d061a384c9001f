// biome-ignore-all lint/suspicious/noControlCharactersInRegex: removing them is this file's job
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])/g;
const TO_LINE_START = /\x1b\[[01]?G/g;
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;

/** Terminal output without colours or controls, and with only the last state of a line that was redrawn. */
export function plainText(output: string): string {
  const text = output.replace(TO_LINE_START, "\r").replace(ESCAPES, "");
  const lastState = (line: string): string => line.split("\r").findLast((state) => state.trim() !== "") ?? "";
  const lines = text.includes("\r") ? text.split("\n") : [text];
  const settled = lines.map((line) => (line.includes("\r") ? lastState(line) : line)).join("\n");
  // NUL separates the names that `find -print0` and `git -z` print.
  return settled.replace(CONTROLS, (control) => (control === "\0" ? " " : ""));
}
