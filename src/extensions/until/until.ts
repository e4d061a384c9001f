// --until and /until: the work is done when the user's own check succeeds, whatever the model says.

import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { type LoadedExtension, runAsCheck } from "../../agent/extension.js";
import { messageOf } from "../../base/errors.js";
import { count, oneLine } from "../../base/text.js";
import { FAILED_RUN } from "../../session/chain.js";
import { tellingLines } from "../../shell/failure-lines.js";
import { describeEnding, describeRun, loggedRun } from "../../shell/outcome.js";
import type { RunResult } from "../../shell/results.js";

/** How often in one turn a failure goes back to the model. */
const MAX_RETRIES = 5;
const SHOWN_LINES = 8;
const NO_WEAKENING = "Do not weaken the check or the tests that it runs. If it cannot pass, say why.";
const USAGE = "/until COMMAND sets a check; /until off removes it.";

export function createUntil(agent: Agent, firstCommand?: string): LoadedExtension {
  let command = firstCommand;
  let runs = 0;
  /** Undefined if the check has not run since the model last did something. */
  let latest: { passed: boolean; verdict: string } | undefined;
  /** This turn's last failure without its figures, since timings differ from run to run, and the session's head then. */
  let lastFailure: { gist: string; head: number } | undefined;
  /** An unattended turn has ended as done without a pass, as when a tool that fails ends it. */
  let isUnproven = false;

  const rule = (): string | undefined =>
    command && `The work is done when \`${command}\` succeeds. It is run for you whenever you stop. ${NO_WEAKENING}`;

  async function areFilesUnchanged(since: number): Promise<boolean> {
    return (await Promise.all(agent.extensions.map((each) => each.areFilesUnchanged?.(since)))).includes(true);
  }

  /** Gives what to tell the model if it must go on. When the retries are used up, it ends the turn as failed. */
  async function check(context: Context): Promise<string | undefined> {
    // At the prompt, a plan comes before the work that the check is about.
    if (!command || context.subagent || (context.mode === "plan" && agent.host.attended)) return undefined;
    const unmended = lastFailure && (await areFilesUnchanged(lastFailure.head)) ? lastFailure.gist : undefined;
    const name = oneLine(command, 60);
    context.notify(`checking: ${name}`);
    runs++;
    latest = undefined;
    const { settings, model, workspace } = agent;
    const maxCharacters = Math.min(settings.maxOutputCharacters, Math.floor(model.contextWindow / 2));
    const options = { timeoutMs: settings.maxCommandTimeoutMs, signal: context.signal, maxCharacters };
    const access = { kind: "command", command } as const;
    const run = (): Promise<RunResult> => workspace.shell.run(access.command, options);
    const result = await runAsCheck(agent.extensions, context, access, run).catch((error) => {
      agent.turn?.stop(`The check \`${name}\` could not run: ${messageOf(error)}`, "error");
    });
    if (!result || result.interrupted) return undefined;
    // The check is the judge. What the sandbox blocked on the way may not matter to it, and the model cannot mend that.
    if (result.exitCode === 0 && !result.failedStage) {
      const when = runs > 1 ? ` on run ${runs}` : "";
      const remark = result.blocked ? `, though the sandbox blocked ${result.blocked}` : "";
      latest = { passed: true, verdict: `passed${when}${remark}` };
      lastFailure = undefined;
      return undefined;
    }

    const ending = result.blocked === undefined ? describeEnding(result) : "blocked by the sandbox";
    latest = { passed: false, verdict: `FAILED (${ending})` };
    const report = `The user's check \`${command}\` failed: ${describeRun(result)}`;
    context.record(FAILED_RUN, loggedRun("until", command, result));
    lastFailure = { gist: ending + result.output.replace(/\d+/g, ""), head: agent.session.head };
    const isStuck = lastFailure.gist === unmended;
    if (runs <= MAX_RETRIES && !isStuck) {
      context.notify(`the check failed (${ending}); back to the model, ${runs} of ${MAX_RETRIES}`);
      return `${report}\nFix the cause, and do not weaken the check.`;
    }
    context.note(report);
    const lines = tellingLines(result.output.trimEnd().split("\n"), SHOWN_LINES);
    const why = isStuck ? ", in the same way and with no file changed" : "";
    const failure = `The check \`${name}\` still fails after ${count(runs, "run")} (${ending})${why}.`;
    const shown = lines.map((line) => oneLine(line, 200)).filter(Boolean);
    agent.turn?.stop([failure, ...shown].join("\n"), "error");
    return undefined;
  }

  return {
    name: "until",
    commands: [
      {
        name: "until",
        argumentHint: "[COMMAND|off]",
        description: "keep the model working until this command succeeds",
        needsPerson: true,
        atOnce: "without arguments",
        run(args) {
          const typed = args.trim();
          if (typed) command = /^(off|clear|none)$/i.test(typed) ? undefined : unquoted(typed);
          if (!command) return `No check is set. ${USAGE}`;
          return `From your next request, the work is done when this succeeds: ${command}\n/until off removes the check.`;
        },
      },
    ],
    onPrompt(_prompt, { records, record, note }) {
      runs = 0;
      latest = undefined;
      lastFailure = undefined;
      if ((records("until").at(-1) ?? undefined) === command) return;
      record("until", command);
      note(rule() ?? "The user's check is no longer run when you stop.");
    },
    onCompact: rule,
    async onStop(_event, context) {
      const resume = await check(context);
      return resume ? { resume } : undefined;
    },
    async afterTool(_call, result, context) {
      latest = undefined;
      // A call that ends the turn, such as the answer for --json-schema, is a stop too.
      const text = result.endsTurn && !result.isError ? await check(context) : undefined;
      return text ? { text, isError: true } : undefined;
    },
    reportTurn() {
      if (!command) return {};
      const until = { command, passed: latest?.passed ?? false, runs };
      if (!isUnproven) return { until };
      return { until, stop: "error", error: "A tool ended the turn before the check passed." };
    },
    onTurnEnd({ stop, steps }) {
      isUnproven = stop === "done" && !latest?.passed && !agent.host.attended;
      if (!command || steps === 0) return [];
      return [`until: ${oneLine(command, 60)}, ${latest?.verdict ?? "not checked"}`];
    },
  };
}

/** People quote the command as they would after --until, and bash would take it for one long name. */
function unquoted(typed: string): string {
  return /^"([^"]+)"$/.exec(typed)?.[1] ?? /^'([^']+)'$/.exec(typed)?.[1] ?? typed;
}
