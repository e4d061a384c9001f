// The running agent: one conversation with one model. Every front end drives it, and a subagent is another instance.
import { messageOf, ToolError, UserError } from "../base/errors.js";
import { createQueue, startDeadline, unlessAborted } from "../base/time.js";
import { type Lock, waitForLock } from "../files/lock.js";
import { folderKey } from "../files/places.js";
import { requireKey } from "../model/models.js";
import type { AskedModel, ChooseModel, Effort, HeldModel, InputBlock, Model, Prompt, Reply } from "../model/types.js";
import { heldModel, ofType, recordedData } from "../session/chain.js";
import { type OpenedSession, type Store, subagentSession } from "../session/open.js";
import type { Session } from "../session/session.js";
import { offeredTools, subagentTools, type ToolSelection } from "./calls/offered-tools.js";
import type { Context, SubagentOptions } from "./context.js";
import type { AgentEvent, TurnResult } from "./events.js";
import {
  type Command,
  type CommandOutput,
  callEach,
  type LoadedExtension,
  type SessionSource,
  WRAP_UP_MS,
} from "./extension.js";
import { callModel } from "./model-call.js";
import { currentSystemPrompt, subagentSystemPrompt } from "./system-prompt.js";
import type { Tool } from "./tool.js";
import { newTurn, resultOf, runTurn, type Turn } from "./turn.js";
import { compactNow } from "./window/compaction.js";
import { changedPaths, SUBAGENT_CHANGE } from "./window/summary.js";
import type { Host, Workspace } from "./workspace.js";

const SUBAGENT_MAX_STEPS = 100;

export interface AgentSettings {
  chooseModel: ChooseModel;
  /** The names under `models` in the settings. */
  namedModels: string[];
  effort?: Effort;
  /** Asks for thinking at an endpoint that would not get it unasked. */
  thinking?: boolean;
  /** Absent when the options say nothing about it. */
  systemPrompt?: string;
  tools: ToolSelection;
  autoCompact: boolean;
  maxSteps: number;
  maxBudgetUsd?: number;
  idleTimeoutMs: number;
  commandTimeoutMs: number;
  maxCommandTimeoutMs: number;
  maxOutputCharacters: number;
}

export interface AgentSetup {
  workspace: Workspace;
  settings: AgentSettings;
  host: Host;
  store: Store;
  opened: OpenedSession;
  /** Set for a subagent. */
  startedBy?: { parent: Agent; callId: string; options: SubagentOptions };
}

export class Agent {
  readonly workspace: Workspace;
  readonly settings: AgentSettings;
  readonly host: Host;
  readonly store: Store;
  readonly startedBy: AgentSetup["startedBy"];
  /** Filled by whoever opens the agent. A subagent shares its parent's list, and its budget. */
  readonly extensions: LoadedExtension[];
  readonly budget: { limitUsd?: number; spentUsd: number };
  /** Notes for the model, and text typed during a turn, that wait for the next request. */
  readonly pending: { notes: string[]; steering: string[] } = { notes: [], steering: [] };
  session: Session;
  model: Model;
  /** How the session began, until the extensions have been told. */
  sessionSource: SessionSource | undefined;
  /** The turn or slash command that is running. */
  turn: Turn | undefined;

  readonly #startingModel: Model;
  readonly #oneAtATime = createQueue();
  readonly #closing = new AbortController();
  #modelWasChosen = false;
  #tools: Promise<Tool[]> | undefined;
  #closed: Promise<void> | undefined;

  constructor({ workspace, settings, host, store, opened, startedBy }: AgentSetup) {
    this.workspace = workspace;
    this.settings = settings;
    this.host = host;
    this.store = store;
    this.startedBy = startedBy;
    this.extensions = startedBy?.parent.extensions ?? [];
    this.budget = startedBy?.parent.budget ?? { limitUsd: settings.maxBudgetUsd, spentUsd: 0 };
    this.session = opened.session;
    if (startedBy) {
      const { parent, options } = startedBy;
      this.model = options.model ? settings.chooseModel({ name: options.model }, parent.model) : parent.model;
    } else {
      this.model = this.findModel(undefined, heldModel(opened.session.records));
      this.#beginSession(opened);
    }
    this.#startingModel = this.model;
  }

  /** Runs one turn, after any that is running. It never rejects. */
  send(prompt: string | InputBlock[], signal?: AbortSignal): Promise<TurnResult> {
    return this.#alone(signal, (turn) => runTurn(turn, prompt), resultOf);
  }

  /**
   * Runs a slash command and hands its output to `show`. A prompt in that output runs as part of the same turn, and
   * gives the result. It rejects with a `UserError`.
   */
  runCommand(
    { command, args }: { command: Command; args: string },
    signal: AbortSignal | undefined,
    show: (output: CommandOutput) => void,
  ): Promise<TurnResult | undefined> {
    const { secrets } = this.workspace;
    async function run(turn: Turn): Promise<TurnResult | undefined> {
      const answer = await unlessAborted(command.run(args, turn.context), turn.signal, WRAP_UP_MS);
      const output = typeof answer === "string" ? { text: answer } : (answer ?? {});
      secrets.refresh();
      show(secrets.hide(output));
      return output.prompt ? runTurn(turn, output.prompt) : undefined;
    }
    return this.#alone(signal, run, (turn, error) => {
      throw new UserError(turn.signal.aborted ? "Interrupted." : messageOf(error));
    });
  }

  /** Runs `work` as the only turn of this agent and, where the host asks for that, of this folder. */
  #alone<T>(
    signal: AbortSignal | undefined,
    work: (turn: Turn) => Promise<T>,
    onFailure: (turn: Turn, error: unknown) => T,
  ): Promise<T> {
    return this.#oneAtATime(async () => {
      const turn = newTurn(this, this.#closing.signal, signal);
      const { home, cwd } = this.workspace.places;
      const tellWaiting = (): void => turn.context.notify("Waiting for another run in this folder to finish.");
      let lock: Lock | undefined;
      try {
        if (this.host.locksFolder) lock = await waitForLock(home, `folder-${folderKey(cwd)}`, turn.signal, tellWaiting);
        turn.signal.throwIfAborted();
        this.turn = turn;
        return await work(turn);
      } catch (error) {
        return onFailure(turn, error);
      } finally {
        this.turn = undefined;
        for (const cleanUp of turn.cleanUps) cleanUp();
        lock?.release();
      }
    });
  }

  /** Runs a subagent to its end. It shares this agent's policy and picks from its tools, so it can never do more. */
  async spawn(parentTurn: Turn, callId: string, options: SubagentOptions): Promise<TurnResult> {
    if (this.startedBy) throw new ToolError("A subagent cannot start another one.");
    const { workspace, host, store } = this;
    const session = subagentSession(store, this.session, { type: options.type, callId });
    try {
      for (const { kind, content } of ofType(this.session.chain(), "user")) {
        if (kind === "context") session.append({ type: "user", kind, content });
      }
      const settings = { ...this.settings, maxSteps: options.maxTurns ?? SUBAGENT_MAX_STEPS };
      const opened: OpenedSession = { session, source: "startup" };
      const startedBy = { parent: this, callId, options };
      const subagent = new Agent({ workspace, settings, host, store, opened, startedBy });
      const turn = newTurn(subagent, parentTurn.signal);
      await callEach(this.extensions, turn.context, (extension) => extension.onSubagentStart?.(turn.context));
      const result = await runTurn(turn, options.prompt);
      parentTurn.denials.push(...result.denials);
      for (const path of changedPaths(session.chain())) parentTurn.context.record(SUBAGENT_CHANGE, path);
      return result;
    } finally {
      session.close();
    }
  }

  /** /compact. */
  async compact(focus: string, signal: AbortSignal): Promise<void> {
    await compactNow(newTurn(this, signal), focus);
  }

  /** One request beside the conversation, for a tool that the API runs. It is logged and counts toward the budget. */
  askAside(prompt: Prompt, signal: AbortSignal): Promise<Reply> {
    return callModel(newTurn(this, signal), "search", prompt);
  }

  /** The same list every time, until `reloadTools`. */
  tools(): Promise<Tool[]> {
    this.#tools ??= this.startedBy ? subagentTools(this.startedBy.parent, this.startedBy.options) : offeredTools(this);
    return this.#tools;
  }

  /** Has every extension's tools read again before the next request. */
  reloadTools(): void {
    this.#tools = undefined;
  }

  get systemPrompt(): string {
    if (!this.startedBy) return currentSystemPrompt(this.settings.systemPrompt, this.session);
    return subagentSystemPrompt(this.startedBy.options.systemPrompt ?? this.startedBy.parent.systemPrompt);
  }

  /** The extensions that hear of the session and its turns. Those of a subagent hear only of its calls and its stop. */
  get sessionExtensions(): LoadedExtension[] {
    return this.startedBy ? [] : this.extensions;
  }

  emit(event: AgentEvent): void {
    this.host.onEvent(this.startedBy ? { ...event, parentCallId: this.startedBy.callId } : event);
  }

  /** The view of this agent that extensions, commands and tools get. */
  context(signal: AbortSignal = this.#closing.signal): Context {
    const { places, policy, secrets, shell } = this.workspace;
    const main = this.startedBy?.parent ?? this;
    return {
      cwd: places.cwd,
      sessionId: this.session.id,
      logPath: this.session.path,
      get mode() {
        return policy.mode;
      },
      subagent: this.startedBy?.options.type,
      signal,
      notify: (text, level = "info") => this.emit({ type: "notice", level, text: secrets.hide(text) }),
      ask: async (question) => this.host.ask?.(question, signal),
      note: (text) => void this.pending.notes.push(text),
      send: (prompt) => (this.host.onPrompt ? this.host.onPrompt(prompt) : void main.send(prompt)),
      record: (name, data) => void this.session.append({ type: "extension", name, data: data ?? null }),
      records: (name) => recordedData(this.session.chain(), name),
      run: (command, { timeoutMs = this.settings.commandTimeoutMs } = {}) =>
        shell.run(command, { timeoutMs, signal, maxCharacters: this.settings.maxOutputCharacters }),
    };
  }

  /** Undefined goes back to the model that the run started with. */
  setModel(model: Model | string | undefined): void {
    this.model = typeof model === "string" ? this.findModel({ name: model }) : (model ?? this.#startingModel);
    this.#modelWasChosen = true;
  }

  /** A model that has its key. Where the request names no endpoint, it is at that of `held`. */
  findModel(request: AskedModel | undefined, held: HeldModel = this.model): Model {
    const model = this.settings.chooseModel(request, held);
    requireKey(model, this.workspace.env);
    return model;
  }

  /** Ends this session and goes on in another. A slash command calls it, so no turn is running. */
  async switchSession(opened: OpenedSession): Promise<void> {
    // A conversation that was held with a local model must not go to another provider unasked.
    const held = heldModel(opened.session.records);
    try {
      if (!this.#modelWasChosen && held.name) this.model = this.findModel(undefined, held);
    } catch (error) {
      opened.session.close();
      throw error;
    }
    await this.#endSession("clear");
    this.pending.notes.length = 0;
    this.reloadTools();
    this.#beginSession(opened);
  }

  #beginSession({ session, source }: OpenedSession): void {
    this.session = session;
    this.sessionSource = source;
    const before = session.status().cwd;
    const { cwd } = this.workspace.places;
    if (before !== cwd) this.workspace.warn(`This session was last used in ${before}; it now works in ${cwd}.`);
  }

  async #endSession(reason: "clear" | "exit"): Promise<void> {
    const seconds = WRAP_UP_MS / 1000;
    const deadline = startDeadline(seconds);
    const context = this.context(deadline.signal);
    const unclosed = new Set(this.extensions.filter(({ onClose }) => onClose));
    await callEach([...unclosed], context, async (extension) => {
      try {
        await extension.onClose?.(reason, context);
      } finally {
        unclosed.delete(extension);
      }
    });
    deadline.cancel();
    for (const { name } of unclosed) {
      this.workspace.warn(`The ${name} extension did not close in time. Extensions get ${seconds} s in all.`);
    }
    this.session.close();
  }

  /** Stops the running turn, ends the agent's processes and frees its session. */
  close(): Promise<void> {
    this.#closing.abort();
    this.#closed ??= this.#oneAtATime(async () => {
      await this.#endSession("exit");
      await this.workspace.shell.close();
    });
    return this.#closed;
  }
}
