// The running agent: one conversation with one model. Every front end drives it, and a subagent is another instance.
import { setMaxListeners } from "node:events";
import { messageOf, UserError } from "../base/errors.js";
import { createQueue, startDeadline, unlessAborted } from "../base/time.js";
import { type Lock, waitForLock } from "../files/lock.js";
import { folderKey } from "../files/places.js";
import { requireKey } from "../model/models.js";
import type { AskedModel, ChooseModel, Effort, HeldModel, InputBlock, Model } from "../model/types.js";
import { heldModel, lastOfType, recordedData } from "../session/chain.js";
import type { OpenedSession, Store } from "../session/open.js";
import type { Session } from "../session/session.js";
import { ToolCatalogue, type ToolSelection } from "./catalogue.js";
import type { Context } from "./context.js";
import { type AgentEvent, type Denial, emptyResult, endingOf, type TurnResult, TurnStop } from "./events.js";
import type { Command, CommandOutput, LoadedExtension, SessionSource } from "./extension.js";
import { GRACE_MS, WRAP_UP_MS } from "./extension.js";
import { SYSTEM_PROMPT } from "./system-prompt.js";
import type { Tool } from "./tool.js";
import type { Host, Workspace } from "./workspace.js";

export interface AgentSettings {
  chooseModel: ChooseModel;
  /** The names under `models` in the settings. */
  namedModels: string[];
  effort?: Effort;
  /** Asks for thinking at an endpoint that would not get it unasked. */
  thinking?: boolean;
  /** Absent unless the options replace the system prompt or add to it. */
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
  /** `runTurn` of loop/turn.ts. It is passed in, because the loop imports this file. */
  runTurn(turn: Turn, prompt: string | InputBlock[]): Promise<TurnResult>;
  /** Set for a subagent. */
  startedBy?: { parent: Agent; callId: string; type: string; model: Model; tools(): Promise<Tool[]> };
}

export class Agent {
  readonly workspace: Workspace;
  readonly settings: AgentSettings;
  readonly host: Host;
  readonly store: Store;
  readonly runTurn: AgentSetup["runTurn"];
  readonly startedBy: AgentSetup["startedBy"];
  /** Filled by whoever opens the agent. A subagent shares these two with its parent, and the budget too. */
  readonly extensions: LoadedExtension[];
  readonly catalogue: ToolCatalogue;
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

  constructor({ workspace, settings, host, store, opened, runTurn, startedBy }: AgentSetup) {
    this.workspace = workspace;
    this.settings = settings;
    this.host = host;
    this.store = store;
    this.runTurn = runTurn;
    this.startedBy = startedBy;
    const parent = startedBy?.parent;
    this.extensions = parent?.extensions ?? [];
    this.catalogue = parent?.catalogue ?? new ToolCatalogue(settings.tools, workspace, this.extensions);
    this.budget = parent?.budget ?? { limitUsd: settings.maxBudgetUsd, spentUsd: 0 };
    this.session = opened.session;
    this.model = startedBy?.model ?? this.findModel(undefined, heldModel(opened.session.records));
    this.#startingModel = this.model;
    if (!startedBy) this.#beginSession(opened);
  }

  /** Runs one turn, after any that is running. It never rejects. */
  send(prompt: string | InputBlock[], signal?: AbortSignal): Promise<TurnResult> {
    return this.#runExclusively(
      signal,
      (turn) => this.runTurn(turn, prompt),
      (turn, error) => turn.result(error),
    );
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
    const run = async (turn: Turn): Promise<TurnResult | undefined> => {
      const answer = await unlessAborted(command.run(args, turn.context), turn.signal, WRAP_UP_MS);
      const output = typeof answer === "string" ? { text: answer } : (answer ?? {});
      secrets.refresh();
      show(secrets.hide(output));
      return output.prompt ? this.runTurn(turn, output.prompt) : undefined;
    };
    return this.#runExclusively(signal, run, (turn, error) => {
      throw new UserError(turn.signal.aborted ? "Interrupted." : messageOf(error));
    });
  }

  /** Runs `work` as the only turn of this agent and, where the host asks for that, of this folder. */
  #runExclusively<T>(
    signal: AbortSignal | undefined,
    work: (turn: Turn) => Promise<T>,
    onFailure: (turn: Turn, error: unknown) => T,
  ): Promise<T> {
    return this.#oneAtATime(async () => {
      const turn = new Turn(this, this.#closing.signal, signal);
      const { home, cwd } = this.workspace.places;
      const tellWaiting = (): void => turn.context.notify("Waiting for another run in this folder to finish.");
      let lock: Lock | undefined;
      try {
        if (this.host.locksFolder) {
          lock = await waitForLock(home, `folder-${folderKey(cwd)}`, turn.signal, tellWaiting);
        }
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

  /** The same list every time, until `reloadTools`. */
  tools(): Promise<Tool[]> {
    this.#tools ??= this.startedBy?.tools() ?? this.catalogue.offered();
    return this.#tools;
  }

  /** Has every extension's tools read again before the next request. */
  reloadTools(): void {
    this.#tools = undefined;
  }

  /** A resumed session keeps the prompt that it was started with, unless the options give one. */
  get systemPrompt(): string {
    return this.settings.systemPrompt ?? lastOfType(this.session.chain(), "prefix")?.system ?? SYSTEM_PROMPT;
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
      subagent: this.startedBy?.type,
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

  /** With `undefined`, the agent goes back to the model that the run started with. */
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
    if (before !== cwd) {
      this.workspace.warn(`This session was last used in ${before}; it now works in ${cwd}.`);
    }
  }

  async #endSession(reason: "clear" | "exit"): Promise<void> {
    const seconds = WRAP_UP_MS / 1000;
    const deadline = startDeadline(seconds);
    const context = this.context(deadline.signal);
    for (const extension of this.extensions) {
      try {
        await unlessAborted(extension.onClose?.(reason, context), deadline.signal, GRACE_MS);
      } catch (error) {
        const late = `did not close in time. Extensions get ${seconds} s in all.`;
        const fault = deadline.expired ? late : `failed: ${messageOf(error)}`;
        context.notify(`The ${extension.name} extension ${fault}`, "warning");
      }
    }
    deadline.cancel();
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

/** The state of one prompt and all that follows from it. */
export class Turn {
  readonly agent: Agent;
  readonly context: Context;
  /** Fires when the front end interrupts, the agent closes, or `stop` is called. */
  readonly signal: AbortSignal;
  /** They run however the turn ends, for instance to take back a permission that was granted for it. */
  readonly cleanUps: (() => void)[] = [];
  readonly denials: Denial[] = [];
  /** Notices of what it took to get a reply. They wait for its `reply` event, so as not to land inside its text. */
  readonly afterReply: (() => void | Promise<void>)[] = [];
  /** The replies so far, and the text of the last. */
  steps = 0;
  text = "";
  apiDurationMs = 0;
  /** Summaries in a row that left the context window nearly full. */
  futileSummaries = 0;
  /** The next request makes the model call a tool. */
  requiresCall = false;
  readonly #stopper = new AbortController();

  constructor(agent: Agent, ...signals: (AbortSignal | undefined)[]) {
    this.agent = agent;
    this.signal = AbortSignal.any([this.#stopper.signal, ...signals.filter((other) => other !== undefined)]);
    // Each call that runs listens to the signal several times, which Node would take for a leak.
    setMaxListeners(100, this.signal);
    this.context = agent.context(this.signal);
  }

  /** Ends the turn as an interrupt does, with a reason for the user. With "error", it ends as a failure. */
  stop(reason: string, as: "interrupted" | "error" = "interrupted"): void {
    this.#stopper.abort(new TurnStop(as, reason));
  }

  /** The turn's result, once it has ended with `failure` or without one. */
  result(failure: unknown): TurnResult {
    const { text, steps, apiDurationMs, denials, signal } = this;
    return emptyResult({ ...endingOf(signal, failure), text, steps, apiDurationMs, denials });
  }
}
