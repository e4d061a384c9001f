// Puts a skill's arguments and variables into its text.
import { shellQuote } from "../../policy/rules.js";

const PLACEHOLDER = /\$ARGUMENTS\[(\d+)\]|\$(\d+)(?!\w|[.,]\d)|\$ARGUMENTS\b|\$\{(CLAUDE_\w+)\}/g;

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

  constructor(
    private readonly args: string,
    private readonly values: Record<string, string | undefined>,
  ) {
    this.#words = splitArguments(args);
  }

  text(template: string): string {
    return this.#fill(template, (value) => value);
  }

  /** Without the arguments, which must never widen a rule. */
  variables(template: string): string {
    return template.replace(PLACEHOLDER, (whole, _index, _short, variable = "") => this.values[variable] ?? whole);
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

  /** A `$3` with no such argument stays, since it may be a price or belong to awk. */
  #fill(template: string, encode: (value: string, before: string, isList: boolean) => string): string {
    return template.replace(PLACEHOLDER, (whole, index?: string, short?: string, variable?: string, at = 0) => {
      const isList = whole === "$ARGUMENTS";
      const word = isList ? this.args : (this.#words[Number(index ?? short)] ?? (index && ""));
      const value = variable ? this.values[variable] : word;
      if (value === undefined) return whole;
      this.used ||= !variable;
      return encode(value, template.slice(0, at), isList);
    });
  }
}
