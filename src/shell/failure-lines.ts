// Picks the lines that report a failure out of any amount of output, in flat memory. One rule serves every tool.
import { plainText } from "../base/terminal-text.js";

/** A runner's verdict on a test: `not ok`, FAILED, a cross. */
const VERDICT = /^\s*(not ok\b|[✖✗✘×✕] )|\bFAIL(ED|URES?)?\b|\b[1-9]\d* (failed|failing)\b/;
/** A failure's word in capitals or as a label. In lower case and in passing it may be a test's name or a flag. */
const DIAGNOSIS =
  /\b(ERROR|FATAL|ERR!)|(\b(error|fatal|panic|failed)|Error|Exception|Failure)(:\s|:$|\[|\s[A-Z]+\d+:|\s\[\w+\]:)|panicked at|^Traceback|: \*\*\* |undefined reference|Segmentation fault/;
const PASSED = /^\s*(ok\b|[✓✔√] |# Subtest|=== |(--- )?PASS)|\b(ok|PASSED)(\s+\[.*\])?\s*$/;
/** A quick search of the raw bytes for the lines that are worth decoding. The last two are the crosses, in UTF-8. */
const CANDIDATE =
  /not ok|FAIL|Fail|fail|ERR|rror|FATAL|fatal|panic|Exception|Traceback|\*\*\* |undefined ref|Segmentation|\xe2\x9c[\x95-\x98]|\xc3\x97/g;

const LINES_BEFORE = 2;
const LINES_AFTER = 12;
/** How far context reaches on either side, and how much of one line is judged. */
const REACH_BYTES = 2048;
const BATCH_BYTES = 64 * 1024;
/** The regular expression would slow a flood of output, so after 4 MiB it runs only on batches with a FLOOD_WORD. */
const THOROUGH_BATCHES = 64;
const FLOOD_WORDS = ["not ok", "FAIL", "ERROR", "✖"].map((word) => Buffer.from(word));
/** These bound the time and memory that a flood of errors can take. */
const MAX_CANDIDATES = 100_000;
const MAX_FAILURES = 500;
const MAX_ALIKE = 20;
const NEWLINE = 10;

export interface Failure {
  /** The number of the line that reports it, from 1. */
  line: number;
  /** That line and those around it, by number. */
  context: Map<number, string>;
  /** A failure with a lower rank is shown first. */
  rank: number;
}

/**
 * The few lines of a failed command's output that a person should see: its end, and before that its first failure if
 * the end names none. A cut output has numbers before the lines from its middle, and they are left out.
 */
export function tellingLines(output: string[], most: number): string[] {
  const lines = output.map((line) => line.replace(/^\d+→/, ""));
  const end = lines.slice(-most);
  const failure = lines.some((line) => reports(VERDICT, line)) ? VERDICT : DIAGNOSIS;
  const first = lines.findIndex((line) => reports(failure, line));
  if (first === -1 || end.some((line) => reports(failure, line))) return end;
  const endLines = Math.floor(most / 2);
  return [...lines.slice(first, first + most - endLines), "…", ...lines.slice(-endLines)];
}

function reports(failure: RegExp, line: string): boolean {
  const start = line.slice(0, REACH_BYTES);
  return failure.test(start) && !PASSED.test(start);
}

export class FailureFinder {
  newlines = 0;
  /** The latest bytes. Those before `#searched` are there as context. */
  readonly #batch = Buffer.allocUnsafe(BATCH_BYTES);
  #length = 0;
  #searched = 0;
  #batches = 0;
  #candidates = 0;
  readonly #verdicts: Failure[] = [];
  readonly #diagnoses: Failure[] = [];
  /** How often each line was seen, numbers aside, so that a repeated log line cannot crowd out the rest. */
  readonly #seen = new Map<string, number>();

  write(chunk: Buffer): void {
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.#batch, this.#length, done);
      this.newlines += countNewlines(chunk.subarray(done, done + copied));
      this.#length += copied;
      done += copied;
      if (this.#length < BATCH_BYTES) return;
      // The last bytes wait for the context that follows them, and those before stay as their context.
      this.#search(BATCH_BYTES - REACH_BYTES);
      this.#length = this.#batch.copy(this.#batch, 0, BATCH_BYTES - 2 * REACH_BYTES);
      this.#searched -= BATCH_BYTES - this.#length;
      this.#batches++;
    }
  }

  /** Gives the failures, the most important first. */
  finish(): Failure[] {
    this.#search(this.#length);
    return [...this.#verdicts, ...this.#diagnoses].sort((a, b) => a.rank - b.rank);
  }

  #search(limit: number): void {
    const bytes = this.#batch.subarray(0, this.#length);
    const isWorthIt =
      this.#candidates < MAX_CANDIDATES &&
      (this.#batches < THOROUGH_BATCHES || FLOOD_WORDS.some((word) => bytes.includes(word)));
    const text = isWorthIt ? bytes.toString("latin1") : "";
    for (;;) {
      CANDIDATE.lastIndex = this.#searched;
      const at = CANDIDATE.exec(text)?.index ?? limit;
      if (at >= limit) break;
      this.#candidates++;
      this.#searched = text.indexOf("\n", at) + 1 || text.length;
      this.#judge(text.lastIndexOf("\n", at) + 1, this.#searched);
    }
    this.#searched = Math.max(this.#searched, limit);
  }

  #judge(start: number, end: number): void {
    const [text = ""] = this.#lines(start, Math.min(end, start + REACH_BYTES));
    const isVerdict = reports(VERDICT, text);
    if (!isVerdict && !reports(DIAGNOSIS, text)) return;
    const failures = isVerdict ? this.#verdicts : this.#diagnoses;
    const shape = text.replace(/\d+/g, "");
    const earlier = this.#seen.get(shape) ?? 0;
    if (earlier >= MAX_ALIKE || failures.length >= MAX_FAILURES) return;
    this.#seen.set(shape, earlier + 1);

    const line = this.newlines - countNewlines(this.#batch.subarray(start, this.#length)) + 1;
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
    return plainText(this.#batch.toString("utf8", start, Math.min(end, this.#length))).split("\n");
  }
}

/** Four bytes at a time: a loop over bytes, or `indexOf` on short lines, would take longer than all else in a flood. */
function countNewlines(bytes: Buffer): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const wordBytes = bytes.length - (bytes.length % 4);
  let newlines = 0;
  for (let at = 0; at < wordBytes; at += 4) {
    const zeroAtNewlines = view.getInt32(at, true) ^ 0x0a0a0a0a;
    const highBitAtNewlines = ~(((zeroAtNewlines & 0x7f7f7f7f) + 0x7f7f7f7f) | zeroAtNewlines) & 0x80808080;
    // The product's top byte is the sum of the four.
    if (highBitAtNewlines !== 0) newlines += Math.imul(highBitAtNewlines >>> 7, 0x01010101) >>> 24;
  }
  for (let at = wordBytes; at < bytes.length; at++) if (bytes[at] === NEWLINE) newlines++;
  return newlines;
}
