// biome-ignore-all lint/suspicious/noControlCharactersInRegex: finding them is this file's job
// Makes text from models, tools and files harmless in a terminal. Control characters are shown, not removed:
// removing a whole escape sequence could hide part of a command that awaits approval.

// C0 apart from tab and newline, DEL, C1, and the marks that reorder a line.
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const CONTROL_PICTURES = 0x2400;

function picture(control: string): string {
  const code = control.charCodeAt(0);
  if (code < 0x20) return String.fromCharCode(CONTROL_PICTURES + code);
  return `<U+${code.toString(16).toUpperCase().padStart(4, "0")}>`;
}

/** Keeps tabs and newlines, turns CRLF into LF, and shows every other control character: ESC becomes "␛". */
export function inert(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(CONTROLS, picture);
}

/** `inert` for text that arrives in pieces. Call it with no argument at the end, for what it still holds. */
export function createInertFilter(): (chunk?: string) => string {
  let held = "";
  return (chunk) => {
    const text = held + (chunk ?? "");
    // Half of a CRLF or of a surrogate pair waits for its other half.
    held = chunk !== undefined && /[\r\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
    return inert(text.slice(0, text.length - held.length));
  };
}

const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])/g;
const TO_LINE_START = /\x1b\[[01]?G/g;
const DROPPED_CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;

/** Terminal output without colours or controls, and with only the last state of a line that was redrawn. */
export function plainText(output: string): string {
  const text = output.replace(TO_LINE_START, "\r").replace(ESCAPES, "");
  const lastState = (line: string): string => line.split("\r").findLast((state) => state.trim() !== "") ?? "";
  const lines = text.includes("\r") ? text.split("\n") : [text];
  const settled = lines.map((line) => (line.includes("\r") ? lastState(line) : line)).join("\n");
  // NUL separates the names that `find -print0` and `git -z` print.
  return settled.replace(DROPPED_CONTROLS, (control) => (control === "\0" ? " " : ""));
}
