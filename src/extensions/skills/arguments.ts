// Puts a skill's arguments and variables into its text.
import { shellQuote } from "../../policy/rules.js";
import type { Variables } from "../variables.js";

const PLACEHOLDER = /\\?\$(?:ARGUMENTS\[(\d+)\]|(\d+)(?!\w|[.,]\d)|\{(CLAUDE_\w+)\}|([A-Za-z_]\w*))/g;
/** A call of awk, up to the end of its quoted program. A `$1` there is a field of awk's input. */
const AWK_CALL = /\b[gmn]?awk(?: +-F ?\S+| +-v ?\S+| +--?\w+)* +'[^']*'/g;

/** Words as a shell would split them. A quote inside a word, or one that is never closed, is a letter. */
export function splitArguments(args: string): string[] {
  return Array.from(
    args.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g),
    ([word, double, single]) => double ?? single ?? word,
  );
}

export class Filler {
  /** Whether any text has asked for the arguments. */
  used = false;
  readonly #words: string[];

  /** `names` are those of the arguments, in their order. */
  constructor(
    private readonly args: string,
    private readonly values: Variables,
    private readonly names: string[] = [],
  ) {
    this.#words = splitArguments(args);
  }

  text(template: string): string {
    return this.#fill(template, (value) => value);
  }

  /** Whatever the arguments hold, they stay words of the command. */
  command(template: string): string {
    return this.#fill(template, (value, before, isList) => {
      const unclosed = /["']/.exec(before.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|(["'].*)/gs, "$1"))?.[0];
      if (unclosed === '"') return value.replace(/["$\\`]/g, "\\$&");
      if (unclosed === "'") return value.replaceAll("'", "'\\''");
      return (isList ? this.#words : [value]).map(shellQuote).join(" ");
    });
  }

  #fill(template: string, encode: (value: string, before: string, isList: boolean) => string): string {
    const awkCalls = [...template.matchAll(AWK_CALL)];
    const isAwks = (at: number): boolean =>
      awkCalls.some((call) => at > call.index && at < call.index + call[0].length);
    return template.replace(
      PLACEHOLDER,
      (whole, index?: string, short?: string, variable?: string, name?: string, at = 0) => {
        const value = variable ? this.values[variable] : this.#argument(index, short, name);
        if (value === undefined || (short && isAwks(at))) return whole;
        if (whole.startsWith("\\")) return whole.slice(1);
        this.used ||= !variable;
        return encode(value, template.slice(0, at), name === "ARGUMENTS");
      },
    );
  }

  /** A `$3` with no such argument is undefined, since it may be a price. */
  #argument(index?: string, short?: string, name = ""): string | undefined {
    if (name === "ARGUMENTS") return this.args;
    if (short) return this.#words[Number(short)];
    const place = index ? Number(index) : this.names.indexOf(name);
    return place === -1 ? undefined : (this.#words[place] ?? "");
  }
}
