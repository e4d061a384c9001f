// Puts a skill's arguments and variables into its text.
import type { SyntaxNode } from "unbash";
import { shellQuote } from "../../policy/rules.js";
import type { Variables } from "../definitions/definitions.js";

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

/** A placeholder in a template, with its value. */
interface Placeholder {
  text: string;
  at: number;
  value: string;
  /** The shell variable that carries the value. */
  variable: string;
}

interface FilledCommand {
  /** What runs. It names variables and holds none of their values, so no argument can become code. */
  script: string;
  env: Variables;
  /** The same command with the values spelled out, for the rules and the user to judge. It never runs. */
  command: string;
}

export class Filler {
  /** Whether any text has asked for the arguments. */
  used = false;
  readonly #words: string[];
  readonly #args: string;
  readonly #values: Variables;
  readonly #names: string[];

  /** `names` are those of the arguments, in their order. */
  constructor(args: string, values: Variables, names: string[] = []) {
    this.#args = args;
    this.#values = values;
    this.#names = names;
    this.#words = splitArguments(args);
  }

  text(template: string): string {
    return this.#fill(template, ({ value }) => value);
  }

  async command(template: string): Promise<FilledCommand> {
    const quotingAt = await readQuoting(template);
    const env: Variables = template.includes("ARGUMENTS") ? { ARGUMENTS: this.#args } : {};
    const fill = (write: (variable: string, value: string, quoting: Quoting) => string): string =>
      this.#fill(template, ({ text, at, value, variable }) => {
        const quoting = quotingAt(at);
        // Other text in single quotes may be a program, as for `sh -c`, in which an argument would be code.
        const isAlone = template.startsWith(`'${text}'`, at - 1);
        if (quoting === "single" && !isAlone && !(variable in this.#values)) return undefined;
        if (quoting === "none") return undefined;
        if (quoting !== "words" || variable !== "ARGUMENTS") return write(variable, value, quoting);
        return this.#words.map((word, place) => write(`ARGUMENT_${place}`, word, quoting)).join(" ");
      });
    const script = fill((variable, value, quoting) => {
      env[variable] = value;
      const expansion = `\${${variable}}`;
      if (quoting === "double") return expansion;
      return quoting === "single" ? `'"${expansion}"'` : `"${expansion}"`;
    });
    const command = fill((_, value, quoting) => {
      if (quoting === "double") return value.replace(/["$\\`]/g, "\\$&");
      return quoting === "single" ? value.replaceAll("'", "'\\''") : shellQuote(value);
    });
    return { script, env, command };
  }

  /** Replaces each placeholder in `template` by what `encode` gives for it. With undefined, the placeholder stays. */
  #fill(template: string, encode: (placeholder: Placeholder) => string | undefined): string {
    const awkCalls = [...template.matchAll(AWK_CALL)];
    const isInAwkProgram = (at: number): boolean =>
      awkCalls.some((call) => at > call.index && at < call.index + call[0].length);
    return template.replace(
      PLACEHOLDER,
      (text, index?: string, short?: string, ours?: string, name?: string, at = 0) => {
        const { variable, value } = ours
          ? { variable: ours, value: this.#values[ours] }
          : this.#argument(index, short, name);
        if (text.startsWith("\\") && (short || value !== undefined)) return text.slice(1);
        if (value === undefined || (short && isInAwkProgram(at))) return text;
        const filled = encode({ text, at, value, variable });
        this.used ||= !ours && filled !== undefined;
        return filled ?? text;
      },
    );
  }

  /** A `$3` with no such argument has no value, since it may be a price. */
  #argument(index?: string, short?: string, name = ""): { variable: string; value?: string } {
    if (name === "ARGUMENTS") return { variable: name, value: this.#args };
    const place = Number(short ?? index ?? this.#names.indexOf(name));
    const ifMissing = short || place === -1 ? undefined : "";
    return { variable: `ARGUMENT_${place}`, value: this.#words[place] ?? ifMissing };
  }
}

/** What bash does with a `$` at some place: "words" is among a command's arguments, and with "none" it expands nothing. */
type Quoting = "words" | "word" | "double" | "single" | "none";

async function readQuoting(script: string): Promise<(at: number) => Quoting> {
  const { forEachChild, parse } = await import("unbash");
  const spans: { pos: number; end: number; quoting: Quoting }[] = [];
  function visit(node: SyntaxNode, parent?: SyntaxNode): void {
    const quoting = quotingOf(node, parent);
    if (quoting) spans.push({ pos: node.pos, end: node.end, quoting });
    forEachChild(node, (child) => visit(child, node));
  }
  visit(parse(script));
  return (at) => spans.findLast(({ pos, end }) => pos <= at && at < end)?.quoting ?? "word";
}

function quotingOf(node: SyntaxNode, parent?: SyntaxNode): Quoting | undefined {
  if (node.type === "Word") return /^(Command|For|ArrayValue)$/.test(parent?.type ?? "") ? "words" : "word";
  if (node.type === "HereDocBody") return node.parts ? "double" : "none";
  if (node.type === "DoubleQuoted" || node.type.startsWith("Arithmetic")) return "double";
  if (node.type === "AnsiCQuoted") return "none";
  return node.type === "SingleQuoted" ? "single" : undefined;
}
