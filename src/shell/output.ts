// Takes any amount of a command's output in flat memory: the start, the end, and a capped file of the whole.
import { closeSync, openSync, writeFileSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { attempt, codeOf, messageOf } from "../base/errors.js";
import { type Secrets, StreamMask } from "../base/secrets.js";
import { plainText } from "../base/terminal-text.js";
import { count } from "../base/text.js";
import { monotonicMs } from "../base/time.js";
import { cutFlood, cutText } from "./cut.js";
import type { Excerpt } from "./results.js";

const MAX_SPILL_BYTES = 64 * 1024 * 1024;
/** Bytes kept of each end. An output that fits in the two is searched for failures; a longer one is a flood. */
const KEPT_BYTES = 1024 * 1024;
const FLOOD_INTERVAL_MS = 100;

export interface CaptureOptions {
  secrets: Secrets;
  maxCharacters: number;
  newPath(): string;
  onOutput?: (text: string) => void;
}

export class Capture {
  /** The first half keeps the start of the output. The second is a ring buffer that keeps its end. */
  readonly #kept = Buffer.allocUnsafe(2 * KEPT_BYTES);
  readonly #decoder = new StringDecoder();
  readonly #mask: StreamMask;
  #options: CaptureOptions;
  #total = 0;
  #shownAt = 0;
  #file?: { path?: string; fd?: number; bytes: number; fault?: string };

  constructor(options: CaptureOptions) {
    this.#options = options;
    this.#mask = new StreamMask(options.secrets);
  }

  get bytes(): number {
    return this.#total;
  }

  write(chunk: Buffer): void {
    this.#take(this.#mask.apply(chunk));
  }

  /** From now on everything goes to a file too. Undefined if there can be none. */
  spill(): string | undefined {
    if (!this.#file) {
      this.#file = { bytes: 0 };
      try {
        const path = this.#options.newPath();
        this.#file = { path, fd: openSync(path, "wx", 0o600), bytes: 0 };
      } catch (error) {
        this.#file.fault = codeOf(error) ?? messageOf(error);
      }
      this.#append(this.#kept.subarray(0, this.#total));
    }
    return this.#file.path;
  }

  /** For a command that goes on as a job: nobody watches it, and less of it is kept. */
  detach(maxCharacters: number): void {
    this.#options = { ...this.#options, maxCharacters, onOutput: undefined };
  }

  finish(): Excerpt {
    this.#take(this.#mask.flush());
    const { output, cut } = this.excerpt();
    const spillPath = cut ? this.spill() : undefined;
    const { fd, fault, bytes = 0 } = this.#file ?? {};
    if (fd !== undefined) attempt(() => closeSync(fd));
    if (!cut) return { output, remarks: [] };
    const size = count(this.#total, "byte");
    const remark = fault
      ? `The whole output (${size}) could not be saved: ${fault}.`
      : bytes < this.#total
        ? `The output had ${size}. Its first 64 MiB, the limit for a spill file, are in ${spillPath}`
        : `The whole output (${size}) is in ${spillPath}`;
    return { output, spillPath, remarks: [remark] };
  }

  #take(chunk: Buffer): void {
    if (chunk.length === 0) return;
    const flood = this.#total + chunk.length > this.#kept.length;
    if (flood) this.spill();
    this.#append(chunk);
    for (let done = 0; done < chunk.length; ) {
      const copied = chunk.copy(this.#kept, this.#position, done);
      done += copied;
      this.#total += copied;
    }
    // Nobody can read a flood of output, so the live view gets only samples of it.
    if (!this.#options.onOutput || (flood && monotonicMs() - this.#shownAt < FLOOD_INTERVAL_MS)) return;
    this.#shownAt = monotonicMs();
    this.#options.onOutput(this.#decoder.write(chunk));
  }

  get #position(): number {
    return this.#total < KEPT_BYTES ? this.#total : KEPT_BYTES + (this.#total % KEPT_BYTES);
  }

  #append(chunk: Buffer): void {
    const file = this.#file;
    if (file?.fd === undefined || file.fault || file.bytes === MAX_SPILL_BYTES) return;
    const part = chunk.subarray(0, MAX_SPILL_BYTES - file.bytes);
    try {
      writeFileSync(file.fd, part);
      file.bytes += part.length;
    } catch (error) {
      file.fault = codeOf(error) ?? messageOf(error);
    }
  }

  /** What has come so far, cut to size. */
  excerpt(): { output: string; cut: boolean } {
    const { maxCharacters } = this.#options;
    const kept = this.#kept;
    if (this.#total <= kept.length) {
      const whole = plainText(kept.toString("utf8", 0, this.#total));
      const cut = whole.length > maxCharacters;
      return { output: cut ? cutText(whole, maxCharacters) : whole, cut };
    }
    const ring = [kept.subarray(this.#position), kept.subarray(KEPT_BYTES, this.#position)];
    const start = plainText(kept.toString("utf8", 0, KEPT_BYTES));
    const end = plainText(Buffer.concat(ring).toString());
    return { output: cutFlood(start, end, this.#total, maxCharacters), cut: true };
  }
}
