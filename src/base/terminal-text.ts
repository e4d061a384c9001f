// Makes text from models, tools and files harmless in a terminal. Control characters are shown, not removed:
// removing a whole escape sequence could hide part of a command that awaits approval.

// C0 apart from tab and newline, DEL, C1, and the marks that reorder a line.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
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
