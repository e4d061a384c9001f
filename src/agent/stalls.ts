// The ways in which a model gets stuck: it repeats a call, says nothing, or writes a call as text.

import { fingerprint } from "../base/hash.js";
import { isOtherVendors } from "../model/models.js";
import { lastOfType } from "../session/chain.js";
import type { LogRecord } from "../session/records.js";
import type { Outcome } from "./calls/tool-call.js";
import { TurnStop } from "./events.js";
import { findTextCall } from "./text-calls.js";
import type { Turn } from "./turn.js";

/** How often the same call may come before the model is warned, and before the turn is stopped. */
const FAILING = { warnAt: 3, stopAt: 6 };
const SUCCEEDING = { warnAt: 5, stopAt: 25 };
/** A call that takes this long is waiting for something, so repeating it is polling. */
const WAITING_MS = 1000;

const EMPTY_NOTE = "Your reply was empty. Go on with the task, or say that it is done.";
const ATTEMPT_NOTE =
  "You wrote a tool call as text, so nothing was run. Make it now as a real tool call, outside any code block.";
const QUOTATION_NOTE =
  "Your reply holds what looks like a tool call, but text is never run. If you meant to make it, make a real tool " +
  "call now. If you were only quoting it, give your answer again.";

/** Watches one turn. */
export class StallWatch {
  readonly #failures = new Map<string, number>();
  readonly #successes = new Map<string, number>();
  /** Since the model's last real call: "required" when it was made to call, "asked" when it was only asked again. */
  #retry: "asked" | "required" | undefined;
  #lastCompaction: LogRecord | undefined;

  constructor(private readonly turn: Turn) {}

  /** After a reply without calls: true if the model should have one more try. It is left a note that says why. */
  async asksAgain(): Promise<boolean> {
    const { turn } = this;
    const { agent, context } = turn;
    if (this.#retry === "required" || turn.steps >= agent.settings.maxSteps) return false;
    const isEmpty = !turn.text.trim();
    const textCall = isOtherVendors(agent.model) ? findTextCall(turn.text, await agent.tools()) : undefined;
    if (!isEmpty && !textCall) return false;
    // A model that is asked what it meant may answer with a plain attempt, which is worth a request of its own.
    if (this.#retry && textCall !== "attempt") return false;

    turn.requiresCall = textCall === "attempt";
    this.#retry = turn.requiresCall ? "required" : "asked";
    if (isEmpty) context.note(EMPTY_NOTE);
    else context.note(turn.requiresCall ? ATTEMPT_NOTE : QUOTATION_NOTE);
    context.notify(`The model ${isEmpty ? "said nothing" : "wrote a tool call as text"}; asking it once more.`);
    return true;
  }

  /** After the calls of a reply. It throws when the model is in a loop. */
  countRepeats(outcomes: Outcome[]): void {
    this.#retry = undefined;
    const succeeded = outcomes.filter(({ status }) => status === "ok");
    // Whatever succeeded may have been the fix, so a failure beside it or after it is a new one.
    if (succeeded.length > 0) this.#failures.clear();
    else this.#count(this.#failures, namesByKey(outcomes, false), FAILING, "failing");

    // A compaction clears results, and tells the model to ask for them again.
    const compaction = lastOfType(this.turn.agent.session.chain(), "compaction");
    if (compaction !== this.#lastCompaction) this.#successes.clear();
    this.#lastCompaction = compaction;

    const successes = namesByKey(
      succeeded.filter((outcome) => !this.#isPolling(outcome)),
      true,
    );
    const learnedSomething = [...successes.keys()].some((key) => !this.#successes.has(key));
    // The keys stay, so that two calls in turn are seen as a loop too.
    if (learnedSomething) for (const key of this.#successes.keys()) this.#successes.set(key, 0);
    this.#count(this.#successes, successes, SUCCEEDING, "fruitless");
  }

  #isPolling({ call, result, durationMs }: Outcome): boolean {
    if (durationMs >= WAITING_MS) return true;
    const input = JSON.stringify(call.input);
    const running = this.turn.agent.workspace.shell.runningJobs();
    return running.some(({ id, logPath }) => result.details?.command || input.includes(id) || input.includes(logPath));
  }

  #count(
    counts: Map<string, number>,
    calls: Map<string, string>,
    { warnAt, stopAt }: typeof FAILING,
    kind: "failing" | "fruitless",
  ): void {
    for (const [key, name] of calls) {
      const times = (counts.get(key) ?? 0) + 1;
      counts.set(key, times);
      if (times === warnAt) {
        const outcome = kind === "failing" ? "failed" : "given the same result";
        const advice = "Do not repeat it: try another way, or tell the user.";
        this.turn.context.note(`The same ${name} call has now ${outcome} ${times} times. ${advice}`);
        this.turn.context.notify(`The model has made the same ${name} call ${times} times.`, "warning");
      }
      if (times >= stopAt) {
        const repeat = `the model repeated the same ${kind} ${name} call ${times} times`;
        throw new TurnStop("error", `Stopped: ${repeat}. Tell it what to try instead.`);
      }
    }
  }
}

/** The tool's name for each distinct call. With `byResult`, a call that gives another result is another call. */
function namesByKey(outcomes: Outcome[], byResult: boolean): Map<string, string> {
  return new Map(
    outcomes.map(({ call, result }) => {
      const identity = JSON.stringify([call.name, call.input, byResult && [result.text, result.images]]);
      return [fingerprint(Buffer.from(identity)), call.name];
    }),
  );
}
