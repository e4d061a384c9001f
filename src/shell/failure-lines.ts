// Picks the lines that report a failure out of any amount of output, in flat memory. One rule serves every tool.
import { plainText } from "../base/terminal-text.js";

/** A runner's verdict on a test: `not ok`, FAILED, a cross. */
const VERDICT = /^\s*(not ok\b|[✖✗✘×✕] )|\bFAIL(ED|URES?)?\b|\b[1-9]\d* (failed|failing)\b/;
/** A failure's word in capitals or as a label. In lower case and in passing it may be a test's name or a flag. */
const DIAGNOSIS =
  /\b(ERROR|FATAL|ERR!)|(\b(error|fatal|panic|failed)|Error|Exception|Failure)(:\s|:$|\[|\s[A-Z]+\d+:)|panicked at|^Traceback|: \*\*\* |undefined reference|Segmentation fault/;
const PASSED = /^\s*(ok\b|[✓✔√] |# Subtest|=== |(--- )?PASS)|\b(ok|PASSED)(\s+\[.*\])?\s*$/;
/** A quick search of the raw bytes for the lines that are worth decoding. The last two are the crosses, in UTF-8. */
const CANDIDATE =
  /not ok|FAIL|Fail|fail|ERR|rror|FATAL|fatal|panic|Exception|Traceback|\*\*\* |undefined ref|Segmentation|\xe2\x9c[\x95-\x98]|\xc3\x97/g;

const LINES_BEFORE = 2;
const LINES_AFTER = 12;
/** How far context reaches on either side, and how much of one line is judged. */
const REACH_BYTES = 2048;
const BATCH_BYTES = 32 * 1024;
/** These bound the time and memory that a flood of errors can take. */
const MAX_CANDIDATES = 200_000;
const MAX_FAILURES = 500;
const MAX_ALIKE = 20;
const NEWLINE = 10;

export interface Failure {
  /** The number of the line that reports it, from 1. */
  line: number;
  /** That line and those around it, by number. */
  context: Map<number, string>;
  /** Lower matters more. */
  rank: number;
}

export class FailureFinder {
  newlines = 0;
  /** The latest bytes, one character each. Those before `#scanned` are there as context. */
  #text = "";
  #scanned = 0;
  #candidates = 0;
  readonly #verdicts: Failure[] = [];
  readonly #diagnoses: Failure[] = [];
  /** How often each line was seen, numbers aside, so that a repeated log line cannot crowd out the rest. */
  readonly #seen = new Map<string, number>();

  write(chunk: Buffer): void {
    this.newlines += countNewlines(chunk);
    if (this.#candidates >= MAX_CANDIDATES) return;
    this.#text += chunk.toString("latin1");
    if (this.#text.length < BATCH_BYTES) return;
    this.#scan(this.#text.length - REACH_BYTES);
    this.#scanned -= this.#text.length - 2 * REACH_BYTES;
    this.#text = this.#text.slice(-2 * REACH_BYTES);
  }

  /** What matters most comes first. */
  finish(): Failure[] {
    this.#scan(this.#text.length);
    return [...this.#verdicts, ...this.#diagnoses].sort((a, b) => a.rank - b.rank);
  }

  #scan(limit: number): void {
    const text = this.#text;
    while (this.#candidates < MAX_CANDIDATES) {
      CANDIDATE.lastIndex = this.#scanned;
      const at = CANDIDATE.exec(text)?.index ?? limit;
      if (at >= limit) break;
      this.#candidates++;
      const start = text.lastIndexOf("\n", at) + 1;
      this.#scanned = text.indexOf("\n", at) + 1 || text.length;
      this.#judge(start, this.#scanned);
    }
    this.#scanned = Math.max(this.#scanned, limit);
  }

  #judge(start: number, end: number): void {
    const [text = ""] = this.#lines(start, Math.min(end, start + REACH_BYTES));
    const isVerdict = VERDICT.test(text);
    if (!(isVerdict || DIAGNOSIS.test(text)) || PASSED.test(text)) return;
    const failures = isVerdict ? this.#verdicts : this.#diagnoses;
    const shape = text.replace(/\d+/g, "");
    const earlier = this.#seen.get(shape) ?? 0;
    if (earlier >= MAX_ALIKE || failures.length >= MAX_FAILURES) return;
    this.#seen.set(shape, earlier + 1);

    const line = this.newlines - countNewlines(Buffer.from(this.#text.slice(start), "latin1")) + 1;
    // The first and the last of the lines in reach may be incomplete.
    const before = this.#lines(Math.max(0, start - REACH_BYTES), start)
      .slice(1, -1)
      .slice(-LINES_BEFORE);
    const after = this.#lines(end, end + REACH_BYTES)
      .slice(0, -1)
      .slice(0, LINES_AFTER);
    const context = new Map([...before, text, ...after].map((each, index) => [line - before.length + index, each]));
    failures.push({ line, context, rank: 2 * earlier + (isVerdict ? 0 : 1) });
  }

  #lines(start: number, end: number): string[] {
    return plainText(Buffer.from(this.#text.slice(start, end), "latin1").toString()).split("\n");
  }
}

/** A plain loop, because `indexOf` takes several times as long on a flood of short lines. */
function countNewlines(bytes: Buffer): number {
  let newlines = 0;
  for (let at = 0; at < bytes.length; at++) if (bytes[at] === NEWLINE) newlines++;
  return newlines;
}
