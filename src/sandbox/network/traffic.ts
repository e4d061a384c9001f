// One process's use of the network under an allow-list: what it may reach, what the user is asked, and what was refused.
import { randomUUID } from "node:crypto";
import { codeOf, messageOf } from "../../base/errors.js";
import { nameSome, oneLine } from "../../base/text.js";
import { unlessAborted } from "../../base/time.js";
import { LocalAddressError } from "../../net/addresses.js";
import { entryFor, type HostVerdict, type Target } from "../../policy/hosts.js";
import type { SandboxHint, SandboxOptions } from "../confinement/types.js";
import type { Gate } from "./proxy.js";

/** A command can name any number of hosts, and the result shows only a few. */
const MAX_NOTED_HOSTS = 100;
const MAX_COMMAND_CHARACTERS = 200;
/** Chromium calls these by itself, whatever page it shows, and does without them. */
const CHROMIUMS_HOSTS = `clients2.google.com android.clients.google.com accounts.google.com www.google.com
  mtalk.google.com redirector.gvt1.com update.googleapis.com clientservices.googleapis.com safebrowsing.googleapis.com
  optimizationguide-pa.googleapis.com content-autofill.googleapis.com`.split(/\s+/);

type Refusal = Exclude<HostVerdict, "allowed">;

const ADVICE: Record<Exclude<Refusal, "unlisted">, string> = {
  denied: "The setting sandbox.network.deniedDomains, or a WebFetch deny rule, forbids it. Do not work around that.",
  declined: "The user said no. Do not work around that.",
  local:
    "It is, or leads to, an address of this machine or its cloud. Only an exact entry such as localhost:PORT " +
    "in the user's setting sandbox.network.allowedDomains opens one.",
};

/** The open question about each host. All processes of an agent share them, so that none is asked twice. */
export type OpenQuestions = Map<string, Promise<unknown>>;

export class Traffic implements Gate {
  readonly #options: SandboxOptions;
  readonly #allQuestions: OpenQuestions;
  readonly #refused = new Map<string, Refusal>();
  readonly #failures = new Map<string, string>();
  readonly #ended = new AbortController();
  readonly #questions = new Set<Promise<unknown>>();
  /** The process's command line, for questions and warnings. */
  readonly #program: string;
  /** It is a command or a job, and not a hook or an MCP server. */
  readonly isCommand: boolean;
  /** The user waits for its result. That is not so for a job, a hook or an MCP server. */
  isAwaited: boolean;
  /** The process tried a name server, or an address of another machine, without the proxy. */
  triedBypass = false;
  /** Under Landlock: the inodes of its servers' sockets, and of its connections to the proxy. */
  readonly sockets = new Set<string>();
  /** Under Landlock: the password with which its supervisor reports to the gateway. */
  readonly secret = randomUUID();

  constructor(options: SandboxOptions, allQuestions: OpenQuestions, program: string, isCommand = false) {
    this.#options = options;
    this.#allQuestions = allQuestions;
    this.#program = oneLine(program, MAX_COMMAND_CHARACTERS);
    this.isCommand = isCommand;
    this.isAwaited = isCommand;
  }

  async admits(target: Target, userAgent = ""): Promise<boolean> {
    const { policy } = this.#options;
    if (policy.judgeHost(target) === "unlisted") {
      if (userAgent.includes("Chrome/") && CHROMIUMS_HOSTS.includes(target.host)) return false;
      await (this.#allQuestions.get(entryFor(target)) ?? this.#ask(target));
    }
    const verdict = policy.judgeHost(target);
    if (verdict !== "allowed") this.#refuse(target, verdict);
    return verdict === "allowed";
  }

  failed(target: Target, error: unknown): void {
    if (error instanceof LocalAddressError) this.#refuse(target, "local");
    else if (this.#failures.size < MAX_NOTED_HOSTS) this.#failures.set(target.host, codeOf(error) ?? messageOf(error));
  }

  /** Asks the user about a host. The policy keeps the answer, so it holds for WebFetch too. */
  #ask(target: Target): Promise<unknown> | undefined {
    const { ask, policy } = this.#options;
    const { signal } = this.#ended;
    if (!ask || policy.mode === "dontAsk" || signal.aborted) return undefined;
    const subject = entryFor(target);
    const place = target.host === "localhost" ? "a service on this machine" : "which is not on the allow-list";
    const detail = `${this.#program}\nwants to connect to ${target.host}:${target.port}, ${place}.`;
    const wording = { text: `allow ${subject}?`, detail, always: "in this project" };
    const asked = ask({ ...wording, confirm: true, skippable: !this.isAwaited }, signal);
    const question = unlessAborted(asked, signal)
      .catch(() => undefined)
      .then((answer) => {
        this.#questions.delete(question);
        this.#allQuestions.delete(subject);
        // Esc withdraws this process's other questions too, and a later one may ask again.
        if (answer === undefined) this.#ended.abort();
        else if (answer === "a") policy.answers.save({ kind: "host", subject, allowed: true });
        else policy.answers.keepForRun({ kind: "host", subject, allowed: answer === "y" });
      });
    this.#questions.add(question);
    this.#allQuestions.set(subject, question);
    return question;
  }

  #refuse(target: Target, refusal: Refusal): void {
    const name = entryFor(target);
    if (this.#refused.has(name) || this.#refused.size >= MAX_NOTED_HOSTS) return;
    this.#refused.set(name, refusal);
    if (!this.isAwaited) this.#warnOf(name, refusal);
  }

  /** A job's result may be hours away, and a hook or a server has none, so the user hears of a refusal at once. */
  #warnOf(name: string, refusal: Refusal): void {
    if (refusal === "declined") return;
    const advice = refusal === "unlisted" ? this.#howToAllow(name) : "sandbox.network does not allow it.";
    this.#options.warn(`\`${this.#program}\` could not reach ${name}. ${advice}`);
  }

  #howToAllow(name: string): string {
    const { ask, policy } = this.#options;
    const remedy = ask ? `\`/network ${name}\`` : `"WebFetch(domain:${name})" in the setting permissions.allow`;
    return `${remedy} allows it, and ${policy.names.network} allows every host.`;
  }

  /** The command goes on as a job. Resolves once the questions that it has already put are answered or withdrawn. */
  async toBackground(signal: AbortSignal = this.#ended.signal): Promise<void> {
    await unlessAborted(Promise.all(this.#questions), signal).catch(() => this.end());
    this.isAwaited = false;
    for (const [name, refusal] of this.#refused) this.#warnOf(name, refusal);
  }

  /** Withdraws the process's open questions, whose hosts then count as refused. */
  async end(): Promise<void> {
    this.#ended.abort();
    await Promise.all(this.#questions);
  }

  /** Most clients hide the body of a proxy's refusal, so the call's result has to say it. */
  hints(hasFailed: boolean): SandboxHint[] {
    const blocked = `the connection to ${nameSome([...this.#refused.keys()])}`;
    const hints: SandboxHint[] = [...new Set(this.#refused.values())].map((refusal) => {
      const hosts = [...this.#refused].flatMap(([name, each]) => (each === refusal ? name : []));
      const advice =
        refusal === "unlisted"
          ? `If it is needed, do not look for another way to it, but tell the user that ${this.#howToAllow(hosts[0] ?? "")}`
          : ADVICE[refusal];
      return { hint: `The sandbox blocked the connection to ${nameSome(hosts)}. ${advice}`, blocked };
    });
    const failures = [...this.#failures].map(([host, cause]) => `${host} (${cause})`);
    if (failures.length > 0) hints.push({ hint: `Allowed by the sandbox, but not reached: ${nameSome(failures)}.` });
    // Programs also try the network in passing, so that is named only after a failure.
    if (hasFailed && this.triedBypass) hints.push({ hint: this.#explainBypass() });
    return hints;
  }

  #explainBypass(): string {
    const { ask, policy, warn } = this.#options;
    const remedy =
      ask && policy.hosts?.isDefault
        ? "`/network open` opens the whole network for this project."
        : `${policy.names.network} opens the whole network.`;
    const text =
      "A program tried the network without using $HTTPS_PROXY, as ssh, database clients and fetch before Node 24 do, " +
      `so the sandbox let it reach nothing. ${remedy}`;
    warn(text);
    return `${text} Only the user can do that.`;
  }
}
