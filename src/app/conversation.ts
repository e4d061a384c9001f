// Joins a session to the agent's parts, for the main agent and for each subagent.
import type { Context, SubagentOptions } from "../agent/context.js";
import type { TurnResult } from "../agent/events.js";
import { runTurn } from "../agent/loop.js";
import type { Tool } from "../agent/tool.js";
import { type Conversation, newTurn, type Turn } from "../agent/turn.js";
import { ToolError } from "../base/errors.js";
import { askedSystemPrompt, SYSTEM_PROMPT } from "../config/system-prompt.js";
import { absolutePath, realPath } from "../files/paths.js";
import { requestParams } from "../model/models.js";
import type { Model, RequestParams } from "../model/types.js";
import { lastOfType, ofType } from "../session/chain.js";
import { subagentSession } from "../session/open.js";
import type { Spend } from "../session/records.js";
import type { Session } from "../session/session.js";
import type { Parts } from "./parts.js";
import type { Toolbox } from "./toolbox.js";

const IDLE_TIMEOUT_SECONDS = 300;
const SUBAGENT_MAX_STEPS = 100;
const SUBAGENT_ROLE =
  "You are a subagent. Only your last message reaches the agent that started you, so put everything in it.";

export class MainConversation implements Conversation {
  readonly notes: string[] = [];
  readonly steering: string[] = [];
  readonly policy: Conversation["policy"];
  readonly env: Conversation["env"];
  readonly names: Conversation["names"];
  readonly approve: Conversation["approve"];
  readonly autoCompact: boolean;
  readonly idleTimeoutMs: number;
  budget: Conversation["budget"];
  maxSteps: number;
  emit: Conversation["emit"];
  /** Set once the extensions are made, which needs the session and the model. */
  toolbox!: Toolbox;
  protected subagentType?: string;
  #tools: Promise<Tool[]> | undefined;

  constructor(
    protected readonly parts: Parts,
    protected readonly send: (prompt: string) => void,
    public session: Session,
    public model: Model,
  ) {
    const { options, settings } = parts;
    this.policy = parts.policy;
    this.env = parts.env;
    this.names = parts.names;
    this.approve = parts.approve;
    this.emit = parts.emit;
    this.autoCompact = settings.autoCompact;
    this.idleTimeoutMs = (options.idleTimeoutSeconds ?? IDLE_TIMEOUT_SECONDS) * 1000;
    this.budget = { limitUsd: options.maxBudgetUsd, spentUsd: 0 };
    this.maxSteps = options.maxTurns ?? Infinity;
  }

  get extensions(): Conversation["extensions"] {
    return this.toolbox.extensions;
  }

  get keys(): string[] {
    return this.parts.secrets.values;
  }

  get params(): RequestParams {
    const { options, settings } = this.parts;
    return requestParams(this.model, { effort: options.effort ?? settings.effort, thinking: options.thinking });
  }

  /** A resumed session keeps the prompt that it was started with, unless the flags give one. */
  get systemPrompt(): string {
    return askedSystemPrompt(this.parts.options) ?? lastOfType(this.session.chain(), "prefix")?.system ?? SYSTEM_PROMPT;
  }

  tools(): Promise<Tool[]> {
    this.#tools ??= this.toolbox.tools();
    return this.#tools;
  }

  reloadTools(): void {
    this.#tools = undefined;
  }

  context(signal: AbortSignal): Context {
    const { places, policy, shell, settings, ask } = this.parts;
    return {
      cwd: places.cwd,
      sessionId: this.session.id,
      logPath: this.session.path,
      get mode() {
        return policy.mode;
      },
      subagent: this.subagentType,
      signal,
      notify: (text, level = "info") => this.emit({ type: "notice", level, text }),
      ask: (question) => ask(question, signal),
      note: (text) => void this.notes.push(text),
      send: this.send,
      record: (name, data) => void this.session.append({ type: "extension", name, data: data ?? null }),
      records: (name) =>
        ofType(this.session.chain(), "extension").flatMap((record) => (record.name === name ? [record.data] : [])),
      run: (command, { timeoutMs = settings.commandTimeoutSeconds * 1000 } = {}) =>
        shell.run(command, { timeoutMs, signal, maxCharacters: 10_000 }),
    };
  }

  toolHelpers(turn: Turn, callId: string): ReturnType<Conversation["toolHelpers"]> {
    const { places, shell } = this.parts;
    return {
      resolvePath: (path) => realPath(absolutePath(shell.hostPath(path), places.cwd, places.userHome)),
      spawn: (options) => this.#spawn(turn, callId, options),
    };
  }

  async #spawn(parentTurn: Turn, callId: string, options: SubagentOptions): Promise<TurnResult> {
    if (this.subagentType) throw new ToolError("A subagent cannot start another one.");
    const model = options.model ? this.parts.chooseModel(options.model) : this.model;
    const session = subagentSession(this.parts.store, this.session, { type: options.type, callId });
    for (const { kind, content } of ofType(this.session.chain(), "user")) {
      if (kind === "context") session.append({ type: "user", kind, content });
    }
    const subagent = new Subagent(this.parts, this.send, session, model, this, callId, options);
    try {
      const result = await runTurn(newTurn(subagent, parentTurn.signal), [{ type: "text", text: options.prompt }]);
      parentTurn.denials.push(...result.denials);
      session.setStatus({ unfinished: result.stop !== "done" });
      return result;
    } finally {
      session.close();
    }
  }
}

/** Shares its parent's policy, budget and listeners, and picks from its tools, so it can never do more. */
class Subagent extends MainConversation {
  readonly #tools: Promise<Tool[]>;

  constructor(
    parts: Parts,
    send: (prompt: string) => void,
    session: Session,
    model: Model,
    private readonly parent: MainConversation,
    parentCallId: string,
    private readonly options: SubagentOptions,
  ) {
    super(parts, send, session, model);
    this.toolbox = parent.toolbox;
    this.subagentType = options.type;
    this.budget = parent.budget;
    this.maxSteps = options.maxTurns ?? SUBAGENT_MAX_STEPS;
    this.emit = (event) => parent.emit({ ...event, parentCallId });
    this.#tools = this.#pickTools();
  }

  override get systemPrompt(): string {
    return [this.options.systemPrompt ?? this.parent.systemPrompt, SUBAGENT_ROLE].filter(Boolean).join("\n\n");
  }

  override tools(): Promise<Tool[]> {
    return this.#tools;
  }

  onSpend(spend: Spend): void {
    this.parent.session.append({ type: "spend", sessionId: this.session.id, ...spend });
  }

  async #pickTools(): Promise<Tool[]> {
    const { allowsTool = (): boolean => true, extraTools = [] } = this.options;
    const inherited = await this.parent.tools();
    const extra = (await this.toolbox.searchTools(extraTools)).filter(
      ({ name }) => !inherited.some((tool) => tool.name === name),
    );
    return [...inherited, ...extra].filter((tool) => !tool.mainAgentOnly && allowsTool(tool.name));
  }
}
