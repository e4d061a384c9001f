// Notices a model that is stuck: it repeats a call, says nothing, or writes a call as text.

import type { Context } from "../../agent/context.js";
import type { Outcome } from "../../agent/events.js";
import type { LoadedExtension, Step, StepAdvice } from "../../agent/extension.js";
import type { Tool } from "../../agent/tool.js";
import { fingerprint } from "../../base/hash.js";
import { isOtherVendors } from "../../model/models.js";
import { sameTool } from "../../policy/rules.js";
import { lastOfType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";

/** How often the same call may come before the model is warned, and before the turn is stopped. */
const FAILING = { warnAt: 3, stopAt: 6, kind: "failing", outcome: "failed" };
const SUCCEEDING = { warnAt: 5, stopAt: 25, kind: "fruitless", outcome: "given the same result" };
/** A call that takes this long is waiting for something, so repeating it is polling. */
const WAITING_MS = 1000;

const EMPTY_NOTE = "Your reply was empty. Go on with the task, or say that it is done.";
const ATTEMPT_NOTE =
  "You wrote a tool call as text, so nothing was run. Make it now as a real tool call, outside any code block.";
const QUOTATION_NOTE =
  "Your reply holds what looks like a tool call, but text is never run. If you meant to make it, make a real tool " +
  "call now. If you were only quoting it, give your answer again.";

/** A tool's name where the common chat templates put it: in JSON, in an XML-like tag, or after Mistral's marker. */
const NAMED_TOOL =
  /["'](?:name|tool|function)["']\s{0,9}:\s{0,9}["']([\w-]+)|<(?:function=|invoke name="|tool_call>\s{0,9})([\w-]+)|\[TOOL_CALLS\]([\w-]+)/g;
/** What a call's own syntax ends with. */
const ENDS_IN_CALL = /(\}\s{0,9}\]?|<\/[\w:]+>)\s{0,9}(```)?$/;

export function createStallDetector(): LoadedExtension {
  return {
    name: "stalls",
    watchSteps(context) {
      const watch = new StallWatch(context);
      return (step) => (step.outcomes.length > 0 ? watch.countRepeats(step) : watch.checkAnswer(step));
    },
  };
}

/** Watches one turn. */
class StallWatch {
  readonly #context: Context;
  readonly #failures = new Map<string, number>();
  readonly #successes = new Map<string, number>();
  /** How the model was last asked again, since its last real call. */
  #retry: "plain" | "with a call" | undefined;
  #lastCompaction: LogRecord | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  /** After a reply without calls. A call that is written as text is never run, because it may be a quotation. */
  checkAnswer({ text, isLast, model, tools }: Step): StepAdvice | undefined {
    const isEmpty = !text.trim();
    const textCall = isOtherVendors(model) ? findTextCall(text, tools) : undefined;
    const isLastChance = this.#retry === "with a call" || isLast;
    if (isLastChance && textCall === "attempt") {
      return { error: "The model wrote a tool call as text, so it was not run. Try a model that can call tools." };
    }
    if (isLastChance || (!isEmpty && !textCall)) return undefined;
    // A model that is asked what it meant may answer with a plain attempt, which is worth a request of its own.
    if (this.#retry && textCall !== "attempt") return undefined;

    this.#retry = textCall === "attempt" ? "with a call" : "plain";
    if (isEmpty) this.#context.note(EMPTY_NOTE);
    else this.#context.note(textCall === "attempt" ? ATTEMPT_NOTE : QUOTATION_NOTE);
    this.#context.notify(`The model ${isEmpty ? "said nothing" : "wrote a tool call as text"}; asking it once more.`);
    return { retry: this.#retry };
  }

  /** After the calls of a reply. */
  countRepeats({ outcomes, session }: Step): StepAdvice | undefined {
    this.#retry = undefined;
    // A compaction clears results, and tells the model to ask for them again.
    const compaction = lastOfType(session.chain(), "compaction");
    if (compaction !== this.#lastCompaction) this.#successes.clear();
    this.#lastCompaction = compaction;

    const succeeded = outcomes.filter(({ status }) => status === "ok");
    if (succeeded.length === 0) return this.#count(this.#failures, namesByKey(outcomes, false), FAILING);
    // Whatever succeeded may have been the fix, so a failure beside it or after it is a new one.
    this.#failures.clear();
    const work = succeeded.filter(({ durationMs }) => durationMs < WAITING_MS);
    const successes = namesByKey(work, true);
    const learnedSomething = [...successes.keys()].some((key) => !this.#successes.has(key));
    // The keys stay, so that two calls in turn are seen as a loop too.
    if (learnedSomething) for (const key of this.#successes.keys()) this.#successes.set(key, 0);
    return this.#count(this.#successes, successes, SUCCEEDING);
  }

  #count(counts: Map<string, number>, calls: Map<string, string>, limits: typeof FAILING): StepAdvice | undefined {
    for (const [key, name] of calls) {
      const times = (counts.get(key) ?? 0) + 1;
      counts.set(key, times);
      if (times === limits.warnAt) {
        const advice = "Do not repeat it: try another way, or tell the user. To wait for something, use sleep.";
        this.#context.note(`The same ${name} call has now ${limits.outcome} ${times} times. ${advice}`);
        this.#context.notify(`The model has made the same ${name} call ${times} times.`, "warning");
      }
      if (times >= limits.stopAt) {
        const repeat = `the model repeated the same ${limits.kind} ${name} call ${times} times`;
        return { error: `Stopped: ${repeat}. Tell it what to try instead.` };
      }
    }
    return undefined;
  }
}

/** "attempt" when the reply ends with the call, as if waiting for its result; "mention" when prose follows it. */
export function findTextCall(text: string, tools: Tool[]): "attempt" | "mention" | undefined {
  const namesTool = Array.from(text.matchAll(NAMED_TOOL), (match) => match[1] ?? match[2] ?? match[3] ?? "").some(
    (name) => tools.some((tool) => sameTool(tool.name, name)),
  );
  if (!namesTool) return undefined;
  return ENDS_IN_CALL.test(text.trimEnd().slice(-100)) ? "attempt" : "mention";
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
