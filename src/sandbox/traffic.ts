// One process's use of the network under an allow-list: what it may reach, what the user is asked, and what was refused.
import { codeOf, messageOf } from "../base/errors.js";
import { oneLine } from "../base/text.js";
import { unlessAborted } from "../base/time.js";
import { LocalAddressError } from "../net/addresses.js";
import { entryFor, type HostVerdict, type Target } from "../policy/hosts.js";
import type { ShellOptions } from "../shell/types.js";
import { nameSome, type Obstacle } from "./hints.js";
import type { Gate } from "./proxy.js";

/** A command can name any number of hosts, and the result shows only a few. */
const MAX_NOTED_HOSTS = 100;

type Refusal = Exclude<HostVerdict, "allowed"> | "declined";

const ADVICE: Record<Refusal, string> = {
  unlisted:
    "The user's setting sandbox.network.allowedDomains allows a host. If it is needed, tell the user; do not look for another way to it.",
  denied: "The setting sandbox.network.deniedDomains, or a WebFetch deny rule, forbids it. Do not work around that.",
  declined: "The user said no. Do not work around that.",
  local:
    "It is, or leads to, an address of this machine or its cloud. Only an exact entry such as localhost:PORT in the user's setting sandbox.network.allowedDomains opens one.",
};

/** The user's answer about each host, for this run. An open question is here too, so that none is asked twice. */
export type Answers = Map<string, Promise<boolean | undefined>>;

export class Traffic implements Gate {
  readonly #refused = new Map<string, Refusal>();
  readonly #failures = new Map<string, string>();
  readonly #ended = new AbortController();
  readonly #questions = new Set<Promise<unknown>>();
  /** The command, while the user waits for it. Only then are they asked: later a question would break into their typing. */
  awaitedCommand?: string;
  /** A job's result may be hours away, so the user hears of a refusal at once. */
  #isJob = false;

  constructor(
    private readonly options: ShellOptions,
    private readonly answers: Answers,
  ) {}

  async admits(target: Target): Promise<boolean> {
    const verdict = this.options.policy.judgeHost(target);
    if (verdict === "allowed") return true;
    const answer = verdict === "unlisted" ? await (this.answers.get(target.host) ?? this.#ask(target)) : undefined;
    if (!answer) this.#refuse(target, answer === false ? "declined" : verdict);
    return answer ?? false;
  }

  failed(target: Target, error: unknown): void {
    if (error instanceof LocalAddressError) this.#refuse(target, "local");
    else if (this.#failures.size < MAX_NOTED_HOSTS) this.#failures.set(target.host, codeOf(error) ?? messageOf(error));
  }

  #ask(target: Target): Promise<boolean | undefined> | undefined {
    const { allowList, policy } = this.options;
    if (!this.awaitedCommand || !allowList?.ask || policy.mode === "dontAsk") return undefined;
    const { host, port } = target;
    const detail = `${oneLine(this.awaitedCommand, 200)}\nwants to connect to ${host}:${port}, which is not on the allow-list.`;
    const { signal } = this.#ended;
    const asked = allowList.ask({ text: `allow ${host} for this run?`, detail, confirm: true }, signal);
    const question = unlessAborted(asked, signal)
      .catch(() => undefined)
      .then((answer) => {
        this.#questions.delete(question);
        // WebFetch obeys the same list.
        if (answer === "y") policy.addRules("allow", [`WebFetch(domain:${host})`]);
        if (answer !== undefined) return answer === "y";
        // Esc withdraws this command's other questions too, and a later command may ask again.
        this.answers.delete(host);
        this.#ended.abort();
        return undefined;
      });
    this.#questions.add(question);
    this.answers.set(host, question);
    return question;
  }

  #refuse(target: Target, refusal: Refusal): void {
    const name = entryFor(target);
    if (this.#refused.has(name) || this.#refused.size >= MAX_NOTED_HOSTS) return;
    this.#refused.set(name, refusal);
    if (this.#isJob) this.#warnOf(name, refusal);
  }

  #warnOf(name: string, refusal: Refusal): void {
    if (refusal === "declined") return;
    this.options.warn(`A background job could not reach ${name}, which sandbox.network does not allow.`);
  }

  /** The command goes on as a job. Resolves once the questions that it has already put are answered or withdrawn. */
  async toBackground(signal: AbortSignal = this.#ended.signal): Promise<void> {
    this.awaitedCommand = undefined;
    await unlessAborted(Promise.all(this.#questions), signal).catch(() => this.end());
    this.#isJob = true;
    for (const [name, refusal] of this.#refused) this.#warnOf(name, refusal);
  }

  /** Withdraws its open questions, whose hosts then count as refused. */
  async end(): Promise<void> {
    this.awaitedCommand = undefined;
    this.#ended.abort();
    await Promise.all(this.#questions);
  }

  /** Most clients hide the body of a proxy's refusal, so the call's result has to say it. */
  obstacles(): Obstacle[] {
    const refusals = Object.entries(ADVICE).flatMap(([refusal, advice]) => {
      const hosts = [...this.#refused].flatMap(([name, each]) => (each === refusal ? name : []));
      if (hosts.length === 0) return [];
      const blocked = `the connection to ${nameSome([...this.#refused.keys()])}`;
      return { hint: `The sandbox blocked the connection to ${nameSome(hosts)}. ${advice}`, blocked };
    });
    const failures = [...this.#failures].map(([host, cause]) => `${host} (${cause})`);
    if (failures.length === 0) return refusals;
    return [...refusals, { hint: `Allowed by the sandbox, but not reached: ${nameSome(failures)}.` }];
  }
}
