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

/** Overwrites keys in a stream of bytes, also a key that is split between two chunks. */
export class KeyMask {
  private readonly keys: Buffer[];
  private held = Buffer.alloc(0);

  constructor(keys: string[]) {
    this.keys = keys.map((key) => Buffer.from(key)).sort((a, b) => b.length - a.length);
  }

  /** It changes `chunk`, and holds back an end that could be the start of a key. */
  apply(chunk: Buffer): Buffer {
    const bytes = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    let safe = bytes.length;
    for (const key of this.keys) {
      for (let at = bytes.indexOf(key); at >= 0; at = bytes.indexOf(key, at + key.length)) {
        bytes.fill("*", at, at + key.length);
      }
      for (let at = Math.max(0, bytes.length - key.length + 1); at < safe; at++) {
        if (bytes[at] === key[0] && key.compare(bytes, at, bytes.length, 0, bytes.length - at) === 0) safe = at;
      }
    }
    this.held = Buffer.from(bytes.subarray(safe));
    return bytes.subarray(0, safe);
  }

  flush(): Buffer {
    return this.held;
  }
}
