// One conversation in an editor: opens its agent, runs its prompts, and applies the choices from its menus.
import { isDeepStrictEqual } from "node:util";
import type * as acp from "@agentclientprotocol/sdk";
import type { Agent } from "../../agent/agent.js";
import { listCommands, readSlashLine } from "../../agent/commands.js";
import type { TurnResult } from "../../agent/events.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { openAgent } from "../../app/open-agent.js";
import { messageOf } from "../../base/errors.js";
import type { RunOptions } from "../../config/options.js";
import { textOf } from "../../model/content.js";
import { forkSession } from "../../session/open.js";
import { applyChoice, type Choices, describeChoices, offeredModels, withFirstModel } from "./choices.js";
import { EditorHost } from "./host.js";
import { readPrompt } from "./prompt.js";
import { commandOutput, remark, replayUpdates, turnEndUpdates } from "./updates.js";

export class Conversation {
  #agent: Agent;
  readonly #host: EditorHost;
  readonly #options: RunOptions;
  readonly #closing = new AbortController();
  readonly #models: string[];
  /** What the user has chosen in the editor's menus. */
  readonly #chosen = new Map<string, string>();
  #cancellation = new AbortController();
  #shownChoices: Choices;
  #ready: Promise<void> | undefined;

  static async open(asked: RunOptions, client: acp.AgentContext, leaving: AbortSignal): Promise<Conversation> {
    const options = await withFirstModel(asked, leaving);
    const host = new EditorHost(client, options.cwd);
    const agent = await openAgent(options, host, leaving);
    host.sessionId = agent.session.id;
    return new Conversation(agent, host, options, await offeredModels(agent, leaving));
  }

  constructor(agent: Agent, host: EditorHost, options: RunOptions, models: string[]) {
    this.#agent = agent;
    this.#host = host;
    this.#options = options;
    this.#models = models;
    this.#shownChoices = describeChoices(agent, models);
  }

  get id(): string {
    return this.#host.sessionId;
  }

  /** Gives the menus for the response that opens a session. The commands are sent after it, once the id is known. */
  introduce(): Choices {
    const availableCommands = commandsOf(this.#agent).map(({ name, description, argumentHint }) => ({
      name,
      description,
      input: argumentHint ? { hint: argumentHint } : undefined,
    }));
    setImmediate(() => this.#host.send({ sessionUpdate: "available_commands_update", availableCommands }));
    return this.#shownChoices;
  }

  replay(): void {
    this.#host.send(...replayUpdates(this.#agent.session.chain(), this.#options.cwd));
  }

  async choose(option: string, value: string): Promise<acp.SetSessionConfigOptionResponse> {
    await applyChoice(this.#agent, option, value, this.#closing.signal);
    this.#chosen.set(option, value);
    return { configOptions: this.#announceChoices().configOptions };
  }

  async prompt(blocks: acp.ContentBlock[]): Promise<acp.PromptResponse> {
    const { signal } = this.#cancellation;
    const host = this.#host;
    try {
      this.#ready ??= this.#beforeFirstPrompt().catch((error: unknown) => {
        // The user can mend the settings, and the next prompt tries again.
        this.#ready = undefined;
        throw error;
      });
      await this.#ready;
      let result = await this.#run(blocks, signal);
      // The protocol has no turn that the agent starts, so an extension's prompts run as part of this one.
      while (result?.stop === "done" && host.waitingPrompts.length > 0) {
        const { prompt = "", isStale } = host.waitingPrompts.shift() ?? {};
        if (isStale?.()) continue;
        host.send(...turnEndUpdates(result, this.#agent), remark(prompt));
        result = await this.#agent.send(prompt, signal);
      }
      if (result) host.send(...turnEndUpdates(result, this.#agent));
      return { stopReason: signal.aborted ? "cancelled" : this.#stopReason(result) };
    } catch (error) {
      if (signal.aborted) return { stopReason: "cancelled" };
      throw error;
    } finally {
      this.#announceChoices();
    }
  }

  /** An editor cannot ask about trust until it knows the session, so an agent that had to ask is reopened now. */
  async #beforeFirstPrompt(): Promise<void> {
    const host = this.#host;
    host.isShown = true;
    const earlyEvents = host.earlyEvents.splice(0);
    if (!host.missedQuestion) return earlyEvents.forEach(host.onEvent);
    await this.#agent.close();
    const same = this.#options.resume ? {} : { sessionId: this.id };
    this.#agent = await openAgent({ ...this.#options, ...same }, host, this.#closing.signal);
    for (const [option, value] of this.#chosen) await applyChoice(this.#agent, option, value, this.#closing.signal);
    this.introduce();
  }

  /** Undefined for a slash command that started no turn. */
  async #run(blocks: acp.ContentBlock[], signal: AbortSignal): Promise<TurnResult | undefined> {
    const agent = this.#agent;
    const { typed, attach } = readPrompt(blocks, agent, signal);
    const line = readSlashLine(textOf(typed).trim(), commandsOf(agent), true);
    if (!line?.command) return agent.send([...typed, ...(await attach())], signal);

    if (typed.some(({ type }) => type === "image")) {
      this.#host.send(remark("A command takes no image, so it was left out."));
    }
    const show = (output: CommandOutput): void => this.#host.send(...commandOutput(output));
    try {
      return await agent.runCommand({ command: line.command, args: line.args }, signal, show);
    } catch (error) {
      if (!signal.aborted) this.#host.send(remark(messageOf(error)));
      return undefined;
    }
  }

  #stopReason(result: TurnResult | undefined): acp.StopReason {
    if (!result || result.stop === "done") return "end_turn";
    const { stop, error = "", steps } = result;
    const lastStop = steps > 0 ? this.#host.updates.lastStopReason : undefined;
    let reason: acp.StopReason | undefined;
    if (stop === "interrupted") reason = "cancelled";
    else if (stop === "max_turns" || stop === "budget") reason = "max_turn_requests";
    else if (stop === "blocked") reason = "refusal";
    // At `refusal` an editor deletes the turn. A later step's refusal leaves the prompt and its edits in place.
    else if (lastStop === "refusal") reason = steps === 1 ? "refusal" : "end_turn";
    else if (lastStop === "max_tokens") reason = "max_tokens";
    // A `UserError` would tell the editor that its request was wrong.
    if (!reason) throw new Error(error);
    this.#host.send(remark(error));
    return reason;
  }

  /** Sends the menus again if they changed, as when a command or an approved plan changes the mode or the model. */
  #announceChoices(): Choices {
    const choices = describeChoices(this.#agent, this.#models);
    if (isDeepStrictEqual(choices, this.#shownChoices)) return choices;
    this.#shownChoices = choices;
    this.#host.send(
      { sessionUpdate: "current_mode_update", currentModeId: choices.modes.currentModeId },
      { sessionUpdate: "config_option_update", configOptions: choices.configOptions },
    );
    return choices;
  }

  /** Stops the running prompt, and any that wait behind it. */
  cancel(): void {
    this.#cancellation.abort();
    this.#cancellation = new AbortController();
  }

  close(): Promise<void> {
    this.cancel();
    this.#closing.abort();
    return this.#agent.close();
  }
}

/** Adds /fork. An editor knows a conversation by its session id, so it goes on in the original and not the copy. */
function commandsOf(agent: Agent): LoadedCommand[] {
  function fork(): string {
    if (!agent.session.saved) return "This session has no turns yet.";
    const copy = forkSession(agent.store, agent.session.records);
    copy.save();
    copy.close();
    return `The conversation so far is kept as session ${copy.id.slice(0, 8)}, and this one goes on.`;
  }
  const description = "keep a copy of this session";
  return listCommands(agent, [{ name: "fork", description, replaceable: true, run: fork }]);
}
