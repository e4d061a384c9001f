// Notices a model that is stuck: it repeats a call, says nothing, or writes a call as text.

import type { Context } from "../../agent/context.js";
import type { Outcome } from "../../agent/events.js";
import type { LoadedExtension, Step, StepAdvice, StepWatcher } from "../../agent/extension.js";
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

const NOTES = {
  empty: "Your reply was empty. Go on with the task, or say that it is done.",
  attempt:
    "You wrote a tool call as text, so nothing was run. Make it now as a real tool call, outside any code block.",
  mention:
    "Your reply holds what looks like a tool call, but text is never run. If you meant to make it, make a real tool " +
    "call now. If you were only quoting it, give your answer again.",
};

/** A tool's name where the common chat templates put it: in JSON, in an XML-like tag, or after Mistral's marker. */
const NAMED_TOOL =
  /["'](?:name|tool|function)["']\s{0,9}:\s{0,9}["']([\w-]+)|<(?:function=|invoke name="|tool_call>\s{0,9})([\w-]+)|\[TOOL_CALLS\]([\w-]+)/g;
/** What a call's own syntax ends with. */
const ENDS_IN_CALL = /(\}\s{0,9}\]?|<\/[\w:]+>)\s{0,9}(```)?$/;

export function createStallDetector(): LoadedExtension {
  return { name: "stalls", watchSteps: watchTurn };
}

function watchTurn(context: Context): StepWatcher {
  const failures = new Map<string, number>();
  const successes = new Map<string, number>();
  /** How the model was last asked again, since its last real call. */
  let retry: "plain" | "with a call" | undefined;
  let lastCompaction: LogRecord | undefined;

  /** After a reply without calls. A call that is written as text is never run, because it may be a quotation. */
  function checkAnswer({ text, isLast, model, tools }: Step): StepAdvice | undefined {
    const isEmpty = !text.trim();
    const textCall = isOtherVendors(model) ? findTextCall(text, tools) : undefined;
    const isLastChance = retry === "with a call" || isLast;
    if (isLastChance && textCall === "attempt") {
      return { error: "The model wrote a tool call as text, so it was not run. Try a model that can call tools." };
    }
    if (isLastChance || (!isEmpty && !textCall)) return undefined;
    // A model that is asked what it meant may answer with a plain attempt, which is worth a request of its own.
    if (retry && textCall !== "attempt") return undefined;

    retry = textCall === "attempt" ? "with a call" : "plain";
    context.note(NOTES[textCall ?? "empty"]);
    context.notify(`The model ${isEmpty ? "said nothing" : "wrote a tool call as text"}; asking it once more.`);
    return { retry };
  }

  /** After the calls of a reply. */
  function checkCalls({ outcomes, session }: Step): StepAdvice | undefined {
    retry = undefined;
    // A compaction clears results, and tells the model to ask for them again.
    const compaction = lastOfType(session.chain(), "compaction");
    if (compaction !== lastCompaction) successes.clear();
    lastCompaction = compaction;

    const succeeded = outcomes.filter(({ status }) => status === "ok");
    if (succeeded.length === 0) return countRepeats(failures, namesByKey(outcomes, false), FAILING);
    // Whatever succeeded may have been the fix, so a failure beside it or after it is a new one.
    failures.clear();
    const work = succeeded.filter(({ durationMs }) => durationMs < WAITING_MS);
    const calls = namesByKey(work, true);
    const learnedSomething = [...calls.keys()].some((key) => !successes.has(key));
    // The keys stay, so that two calls in turn are seen as a loop too.
    if (learnedSomething) for (const key of successes.keys()) successes.set(key, 0);
    return countRepeats(successes, calls, SUCCEEDING);
  }

  function countRepeats(
    counts: typeof failures,
    calls: Map<string, string>,
    limits: typeof FAILING,
  ): StepAdvice | undefined {
    for (const [key, name] of calls) {
      const times = (counts.get(key) ?? 0) + 1;
      counts.set(key, times);
      if (times === limits.warnAt) {
        const advice = "Do not repeat it: try another way, or tell the user. To wait for something, use sleep.";
        context.note(`The same ${name} call has now ${limits.outcome} ${times} times. ${advice}`);
        context.notify(`The model has made the same ${name} call ${times} times.`, "warning");
      }
      if (times >= limits.stopAt) {
        const repeat = `the model repeated the same ${limits.kind} ${name} call ${times} times`;
        return { error: `Stopped: ${repeat}. Tell it what to try instead.` };
      }
    }
    return undefined;
  }

  return (step) => (step.outcomes.length > 0 ? checkCalls(step) : checkAnswer(step));
}

/** "attempt" when the reply ends with the call, as if waiting for its result; "mention" when prose follows it. */
export function findTextCall(text: string, tools: Tool[]): "attempt" | "mention" | undefined {
  const names = Array.from(text.matchAll(NAMED_TOOL), (match) => match[1] ?? match[2] ?? match[3] ?? "");
  const isTool = (name: string): boolean => tools.some((tool) => sameTool(tool.name, name));
  if (!names.some(isTool)) return undefined;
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
