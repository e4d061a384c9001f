import { fire, WRAP_UP_MS, withGrace } from "../agent/callbacks.js";
import type { Context } from "../agent/context.js";
import type { TurnResult } from "../agent/events.js";
import type { Command, CommandOutput, Extension, SessionSource } from "../agent/extension.js";
import { resultOf, runTurn } from "../agent/loop.js";
import { callModel } from "../agent/model-call.js";
import type { Services } from "../agent/services.js";
import { newTurn, type Turn } from "../agent/turn.js";
import { messageOf, UserError } from "../base/errors.js";
import { createQueue, startDeadline } from "../base/time.js";
import type { Host, RunOptions } from "../config/options.js";
import { usageCommands } from "../extensions/commands/usage.js";
import { type Lock, waitForLock } from "../files/lock.js";
import { type Env, folderKey } from "../files/places.js";
import { preload } from "../model/client.js";
import { requireKey } from "../model/models.js";
import type { InputBlock, Model } from "../model/types.js";
import type { PermissionMode } from "../policy/types.js";
import { newSession, openSession, resumeSession } from "../session/open.js";
import type { Session } from "../session/session.js";
import { contextTokens } from "../session/size.js";
import { formatTokens } from "../session/spend.js";
import { findSession } from "../session/store.js";
import { MainConversation } from "./conversation.js";
import { makeParts, type Parts } from "./parts.js";
import { loadToolbox } from "./toolbox.js";
import { admitPrompt, requireSandbox, startSession } from "./turn-start.js";

/** One wired agent, as the front ends drive it. */
export interface Runtime {
  readonly services: Services;
  readonly context: Context;
  readonly extensions: readonly Extension[];
  /** Of the extensions, and /model /mode /permissions /cost /context /compact /jobs. */
  readonly commands: readonly Command[];
  /** For child processes: the environment without keys. */
  readonly safeEnv: Env;
  /** Runs one turn, after any that is running. It never rejects. */
  send(prompt: string | InputBlock[], signal?: AbortSignal): Promise<TurnResult>;
  /** Runs one of `commands`. It rejects with a `UserError`. */
  runCommand(command: Command, args: string, signal?: AbortSignal): Promise<CommandOutput>;
  /** Text typed during a turn, delivered before the next request. The front end may take back what still waits. */
  readonly steering: string[];
  /** The names of the tools that the next request will offer. */
  toolNames(): Promise<string[]>;
  /** The size of the next request, and the window, in tokens. */
  contextUse(): { tokens: number; window: number };
  /** Undefined goes back to the model that the run started with. */
  setModel(name: string | undefined): void;
  setMode(mode: PermissionMode): void;
  newSession(): Promise<void>;
  /** By id, the start of one, a name or a number from the list. */
  resume(reference: string): Promise<void>;
  close(): Promise<void>;
}

/** Rejects with a `UserError` when the settings, the key or the session to resume are not in order. */
export async function startRuntime(options: RunOptions, host: Host): Promise<Runtime> {
  const closing = new AbortController();
  const parts = await makeParts(options, host, closing.signal);
  const { session, source } = openSession(parts.store, options);
  if (options.continue && source === "startup") {
    parts.emit({ type: "notice", level: "info", text: "There is no session to continue here, so this is a new one." });
  }
  try {
    const runtime = new WiredRuntime(parts, host, closing, session, source);
    // The probe runs in another process while the rest loads.
    parts.shell.sandbox().catch(() => {});
    await runtime.load();
    return runtime;
  } catch (error) {
    session.close();
    await parts.shell.close();
    throw error;
  }
}

class WiredRuntime implements Runtime {
  readonly services: Services;
  readonly #main: MainConversation;
  readonly #queue = createQueue();
  #commands: Command[] = [];
  #turn: Turn | undefined;
  /** Set until the extensions have heard that the session began. */
  #starting: SessionSource | undefined;
  #modelWasChosen = false;
  #closed: Promise<void> | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly host: Host,
    private readonly closing: AbortController,
    session: Session,
    source: SessionSource,
  ) {
    const { places, env, policy, shell, warn, trust } = parts;
    const send = (prompt: string): void => (host.onPrompt ? host.onPrompt(prompt) : void this.send(prompt));
    const main = new MainConversation(
      parts,
      send,
      session,
      this.#checked(parts.chooseModel(undefined, session.status().model)),
    );
    this.#main = main;
    this.#begin(source);
    this.services = {
      ...{ places, env, policy, shell, warn, trust },
      get session() {
        return main.session;
      },
      get model() {
        return main.model;
      },
      reloadTools: () => main.reloadTools(),
      stopTurn: (reason) => this.#turn?.stop(reason),
      search: (prompt, signal) => callModel(newTurn(main, signal), "search", prompt),
    };
  }

  async load(): Promise<void> {
    const { options, settings } = this.parts;
    this.#main.toolbox = await loadToolbox(options, settings, this.services, this.host);
    this.#commands = usageCommands(this.#main, Object.keys(settings.models), (name) => this.setModel(name));
    preload();
  }

  get context(): Context {
    return this.#main.context(this.closing.signal);
  }

  get extensions(): readonly Extension[] {
    return this.#main.extensions;
  }

  get commands(): readonly Command[] {
    // Skills come last, and the first of a name wins, so that a project's skill cannot stand in for /undo.
    const extensions = this.extensions.toSorted((a, b) => Number(a.name === "skills") - Number(b.name === "skills"));
    const all = [...this.#commands, ...extensions.flatMap((extension) => extension.commands ?? [])];
    return all.filter((command, index) => all.findIndex(({ name }) => name === command.name) === index);
  }

  get safeEnv(): Env {
    return this.parts.secrets.safeEnv;
  }

  get steering(): string[] {
    return this.#main.steering;
  }

  send(prompt: string | InputBlock[], signal?: AbortSignal): Promise<TurnResult> {
    const blocks: InputBlock[] = typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt;
    return this.#exclusively(signal, (turn) => this.#runTurn(turn, blocks), resultOf);
  }

  runCommand(command: Command, args: string, signal?: AbortSignal): Promise<CommandOutput> {
    return this.#exclusively(
      signal,
      async ({ context }) => {
        const output = await withGrace(command.run(args, context), context.signal, WRAP_UP_MS);
        return typeof output === "string" ? { text: output } : (output ?? {});
      },
      (turn, error) => {
        throw new UserError(turn.signal.aborted ? "Interrupted." : messageOf(error));
      },
    );
  }

  /** One turn or command at a time and, when headless, one in the folder across processes. */
  #exclusively<T>(
    signal: AbortSignal | undefined,
    work: (turn: Turn) => Promise<T>,
    failed: (turn: Turn, error: unknown) => T,
  ): Promise<T> {
    return this.#queue(async () => {
      const turn = newTurn(this.#main, this.closing.signal, signal);
      const { home, cwd } = this.parts.places;
      const tellWaiting = (): void => turn.context.notify("Waiting for another run in this folder to finish.");
      let lock: Lock | undefined;
      try {
        if (this.host.headless) lock = await waitForLock(home, `folder-${folderKey(cwd)}`, turn.signal, tellWaiting);
        turn.signal.throwIfAborted();
        this.#turn = turn;
        return await work(turn);
      } catch (error) {
        return failed(turn, error);
      } finally {
        this.#turn = undefined;
        lock?.release();
      }
    });
  }

  async #runTurn(turn: Turn, prompt: InputBlock[]): Promise<TurnResult> {
    const { session, extensions, toolbox } = this.#main;
    const { context } = turn;
    if (this.#starting) await startSession(turn, this.#starting);
    this.#starting = undefined;
    if (this.host.headless && !this.host.approve && toolbox.offers("Bash")) await requireSandbox(this.parts);
    await admitPrompt(turn, prompt);
    const result = await runTurn(turn, prompt);
    if (result.stop === "interrupted") context.note("The user stopped your last turn before it was done.");
    const receipts = await fire(extensions, context, (extension) => extension.onTurnEnd?.(result, context), WRAP_UP_MS);
    session.setStatus({ unfinished: result.stop !== "done" });
    session.sync();
    return { ...result, receipt: receipts.flat() };
  }

  async toolNames(): Promise<string[]> {
    return (await this.#main.tools()).map((tool) => tool.name);
  }

  contextUse(): { tokens: number; window: number } {
    return { tokens: contextTokens(this.#main.session.chain()), window: this.#main.model.contextWindow };
  }

  setModel(name: string | undefined): void {
    this.#main.model = this.#checked(this.parts.chooseModel(name));
    this.#modelWasChosen = true;
  }

  #checked(model: Model): Model {
    requireKey(model);
    if (model.windowAssumed) {
      const text = `Assuming a context window of ${formatTokens(model.contextWindow)} tokens for ${model.name}; ${this.parts.names.contextWindow} sets it.`;
      this.parts.emit({ type: "notice", level: "info", text });
    }
    return model;
  }

  setMode(mode: PermissionMode): void {
    this.parts.policy.mode = mode;
  }

  newSession(): Promise<void> {
    return this.#queue(() => this.#switchTo(newSession(this.parts.store), "clear"));
  }

  resume(reference: string): Promise<void> {
    return this.#queue(async () => {
      const info = findSession(this.parts.places, reference);
      if (info.id === this.#main.session.id) return;
      // A conversation that was held with a local model must not go to another provider unasked.
      const keepsModel = this.#modelWasChosen || info.model === this.#main.model.name;
      const model = keepsModel ? this.#main.model : this.#checked(this.parts.chooseModel(undefined, info.model));
      await this.#switchTo(resumeSession(this.parts.store, info), "resume");
      this.#main.model = model;
    });
  }

  async #switchTo(session: Session, source: SessionSource): Promise<void> {
    await this.#endSession("clear");
    this.#main.session = session;
    this.#main.notes.length = 0;
    this.#main.reloadTools();
    this.#begin(source);
  }

  #begin(source: SessionSource): void {
    this.#starting = source;
    const [{ cwd: before }, { cwd }] = [this.#main.session.status(), this.parts.places];
    if (before !== cwd) this.parts.warn(`This session was last used in ${before}; it now works in ${cwd}.`);
  }

  async #endSession(reason: "clear" | "exit"): Promise<void> {
    const deadline = startDeadline(WRAP_UP_MS / 1000);
    const context = this.#main.context(deadline.signal);
    const open = new Set(this.extensions.filter(({ onClose }) => onClose));
    await fire([...open], context, async (extension) => {
      try {
        await extension.onClose?.(reason, context);
      } finally {
        open.delete(extension);
      }
    });
    deadline.cancel();
    for (const { name } of open)
      this.parts.warn(`The ${name} extension did not close in time. Extensions get ${WRAP_UP_MS / 1000} s in all.`);
    this.#main.session.close();
  }

  close(): Promise<void> {
    this.closing.abort();
    this.#closed ??= this.#queue(async () => {
      await this.#endSession("exit");
      await this.parts.shell.close();
    });
    return this.#closed;
  }
}
