// The user's answers to questions that are asked once for each project, such as "may commands reach this host?".
// They lie in minicoder's home folder, where no command can write, so a project cannot answer for the user.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { attempt, messageOf } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import { type Places, repositoryData } from "../files/places.js";

const answerSchema = z.object({
  /** What was asked: may commands reach a host, read a hidden path, see a secret, or write what undo does not hold? */
  kind: z.enum(["host", "read", "secret", "write"]),
  /** The host, the variable's name or the real path. */
  subject: z.string(),
  allowed: z.boolean(),
});
export type Answer = z.infer<typeof answerSchema>;

export class Answers {
  readonly #folder: string;
  readonly #warn?: (text: string) => void;
  #answers?: Answer[];

  constructor(places: Places, warn?: (text: string) => void) {
    this.#folder = join(repositoryData(places), "answers");
    this.#warn = warn;
  }

  all(): readonly Answer[] {
    this.#answers ??= (attempt(() => readdirSync(this.#folder)) ?? []).flatMap((name) => {
      const json = attempt((): unknown => JSON.parse(readFileSync(join(this.#folder, name), "utf8")));
      return answerSchema.safeParse(json).data ?? [];
    });
    return this.#answers;
  }

  /** Undefined if the user has not answered. */
  get(kind: Answer["kind"], subject: string): boolean | undefined {
    return this.all().find((answer) => answer.kind === kind && answer.subject === subject)?.allowed;
  }

  /** The subjects to which the user said yes. */
  allowed(kind: Answer["kind"]): string[] {
    return this.all().flatMap((answer) => (answer.kind === kind && answer.allowed ? answer.subject : []));
  }

  keepForRun(answer: Answer): void {
    const others = this.all().filter(({ kind, subject }) => kind !== answer.kind || subject !== answer.subject);
    this.#answers = [...others, answer];
  }

  save(answer: Answer): void {
    this.keepForRun(answer);
    writeAnswer(this.#fileOf(answer), JSON.stringify(answer), this.#warn);
  }

  /** Forgets the answers about a subject, so that the user is asked again. False if there were none. */
  forget(subject: string): boolean {
    const forgotten = this.all().filter((answer) => answer.subject === subject);
    this.#answers = this.all().filter((answer) => answer.subject !== subject);
    for (const answer of forgotten) rmSync(this.#fileOf(answer), { force: true });
    return forgotten.length > 0;
  }

  /** Each answer has its own file, so that agents side by side never overwrite each other's. */
  #fileOf({ kind, subject }: Answer): string {
    return join(this.#folder, `${kind}-${sha256(subject).slice(0, 32)}.json`);
  }
}

export function writeAnswer(path: string, text: string, warn?: (text: string) => void): void {
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, text, { mode: 0o600 });
  } catch (error) {
    warn?.(`That answer holds for this run only, as it could not be saved: ${messageOf(error)}`);
  }
}
