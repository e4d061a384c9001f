// The session format, version 1. docs/formats.md describes it; test/fixtures holds a sample that must always open.
// The schema is the only definition: the types of the records are inferred from it.
import * as z from "zod";
import { attempt } from "../base/errors.js";
import { type JsonObject, objectOf } from "../base/json.js";
import type { Dialect, InputBlock, Prompt, ReplyBlock, RequestParams, ToolSchema } from "../model/types.js";
import { APIS } from "../model/types.js";
import type { LoggedRun } from "../shell/outcome.js";

export const FORMAT_VERSION = 1;

/** Facts about a call's result for front ends and hooks. The model never sees them. */
export interface ToolDetails {
  /** A few words for the end of the call's line: "new, 4 lines", "+1 -1". */
  summary?: string;
  /** The real path of the file that the call changed. */
  changed?: string;
  /** The hunks of a unified diff, from the first "@@". */
  diff?: string;
  command?: {
    exitCode?: number;
    durationMs: number;
    spillPath?: string;
    /** A stage of a pipe failed, which the exit code does not show. Stages count from 1. */
    failedStage?: { stage: number; exitCode: number };
    /** What the sandbox blocked, in a few words. */
    blocked?: string;
    /** @internal With `blocked`: how many lines the command printed. Advice for the model follows them. */
    printedLines?: number;
    /** @internal Someone stopped it. Otherwise a command without an exit code ran out of time. */
    interrupted?: boolean;
  };
  /** The result in Claude Code's shape, for hooks and the Agent SDKs. It is not stored. */
  response?: JsonObject;
}

const CALL_STATUSES = ["ok", "failed", "invalid", "denied", "interrupted", "skipped"] as const;
/** How a call ended. One that is "invalid", "denied" or "skipped" never ran; one that is "interrupted" may be partly done. */
export type CallStatus = (typeof CALL_STATUSES)[number];

function ofKind<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<{ type: z.ZodLiteral<Type> } & Shape> {
  return z.object({ type: z.literal(type), ...shape });
}

const string = z.string();
const number = z.number();
const flag = z.boolean().optional();

const json = z.looseObject({});
const native = json.optional();

const text = ofKind("text", { text: string, native });
const image = ofKind("image", { source: ofKind("base64", { media_type: string, data: string }) });
const inputBlocks: z.ZodType<InputBlock[]> = z.array(z.discriminatedUnion("type", [text, image]));
const replyBlock: z.ZodType<ReplyBlock> = z.discriminatedUnion("type", [
  text,
  ofKind("thinking", { thinking: string, signature: string, native }),
  ofKind("redacted_thinking", { data: string }),
  ofKind("tool_use", { id: string, name: string, input: json, native }),
  z.looseObject({ type: z.enum(["server_tool_use", "web_search_tool_result"]) }),
]);
const tools: z.ZodType<ToolSchema[]> = z.array(z.looseObject({ name: string }));
const params: z.ZodType<RequestParams> = z.looseObject({ model: string, max_tokens: number });
const dialect: z.ZodType<Dialect> = z.looseObject({ api: z.enum(APIS), extraBody: json.optional() });
const compaction = z.object({ keepFrom: number, summary: string.optional() });
const cuts = z.object({ dropThinking: flag, dropImages: flag, compactions: z.array(compaction).optional() });
const prompt: z.ZodType<Prompt> = z.object({
  tools: tools.optional(),
  system: inputBlocks.optional(),
  messages: z.array(z.object({ role: z.enum(["user", "assistant"]), content: z.array(z.union([image, replyBlock])) })),
});
const ending = z.object({
  exitCode: number.optional(),
  durationMs: number,
  spillPath: string.optional(),
  failedStage: z.object({ stage: number, exitCode: number }).optional(),
  blocked: string.optional(),
  printedLines: number.optional(),
  interrupted: z.boolean().optional(),
});
const details: z.ZodType<ToolDetails> = z.object({
  summary: string.optional(),
  changed: string.optional(),
  diff: string.optional(),
  command: ending.optional(),
});
/** The data of a `FAILED_RUN` record. */
export const loggedRunSchema: z.ZodType<LoggedRun> = z.object({ name: string, command: string, text: string, ending });

const spend = z.object({
  model: string,
  usage: z.object({ input: number, output: number, cacheRead: number, cacheWrite: number }),
  /** Absent when the price is unknown. */
  costUsd: number.optional(),
});

const status = z.object({
  cwd: string,
  /** The start of the first request. */
  title: string,
  /** Set by /rename. */
  name: string.optional(),
  /** The model's name, as the user chose it. */
  model: string.optional(),
  /** How its endpoint was chosen: a `ModelOrigin`. */
  origin: z
    .object({
      provider: string.optional(),
      api: z.enum(APIS).optional(),
      baseUrl: string.optional(),
      named: flag,
      fromVariable: flag,
      keyPrint: string.optional(),
    })
    .optional(),
  turns: number,
  costUsd: number.optional(),
  /** Whether the last turn was cut short, or is still running. */
  unfinished: z.boolean(),
  /** The verdict of --until on the last turn. Absent if no check ran in it. */
  untilPassed: flag,
});

const entry = z.discriminatedUnion("type", [
  ofKind("header", {
    version: number,
    sessionId: string,
    cwd: string,
    subagent: z.object({ type: string, callId: string }).optional(),
  }),
  // Everything after it is sent with this system prompt and these tools, and without Claude's earlier thinking.
  ofKind("prefix", {
    reason: string,
    system: string,
    tools,
    endpoint: string,
    /** Absent for Messages. */
    api: z.enum(APIS).optional(),
    /** The model, unless it is a Claude. Its own earlier thinking is still sent, until it has refused that once. */
    otherModel: string.optional(),
    /** The model refused its earlier thinking. */
    dropThinking: flag,
    dropImages: flag,
    /** The records whose images are no longer sent. */
    clearedImages: z.array(number).optional(),
  }),
  // "context" opens a session and survives compaction; "prompt" starts a turn; "steer" was typed during one.
  ofKind("user", { kind: z.enum(["context", "prompt", "steer", "note"]), content: inputBlocks }),
  // Its parent is the head that it was built from. A summary or a search brings its `own` prompt instead.
  ofKind("request", {
    params,
    dialect,
    purpose: z.enum(["turn", "summary", "search"]),
    own: prompt.optional(),
    /** What it leaves out on trial, after a refusal. If it is answered, the records that say so precede the reply. */
    cuts: cuts.optional(),
  }),
  // An `aside` reply was paid for but is no part of the conversation.
  ofKind("reply", { request: number, content: z.array(replyBlock), stopReason: string, aside: flag, ...spend.shape }),
  ofKind("failure", { request: number, message: string }),
  ofKind("result", {
    callId: string,
    content: inputBlocks,
    isError: z.boolean(),
    status: z.enum(CALL_STATUSES),
    label: string,
    details: details.optional(),
    /** Compaction never clears it. */
    keep: flag,
  }),
  // Records before `keepFrom` lose their bulky parts or, with a `summary`, are replaced by it.
  ofKind("compaction", compaction.shape),
  // A request of the subagent whose own log is `sessionId`.
  ofKind("spend", { sessionId: string, ...spend.shape }),
  // Moves the head to its parent: undo and redo.
  ofKind("head", {}),
  ofKind("extension", { name: string, data: z.unknown() }),
  // Ends each turn, so that a list of sessions needs only the end of each file.
  ofKind("status", status.shape),
]);

/** Ids count up from 1, and the header's parent is 0. `time` is in milliseconds since 1970. */
const position = z.object({ id: z.int().positive(), parent: z.int(), time: number });

export type Entry = z.infer<typeof entry>;
/** One line of the log. */
export type LogRecord<Type extends Entry["type"] = Entry["type"]> = Extract<Entry, { type: Type }> &
  z.infer<typeof position>;
export type RequestEntry = Extract<Entry, { type: "request" }>;
export type Compaction = z.infer<typeof compaction>;
export type Cuts = z.infer<typeof cuts>;
/** What one request cost. */
export type Spend = z.infer<typeof spend>;
export type SessionStatus = z.infer<typeof status>;

/** Undefined for a line that is no record. What the first release did not write is filled in; the file stays as it is. */
export function parseRecord(line: string): LogRecord | undefined {
  const value = objectOf(attempt(() => JSON.parse(line.trimStart())));
  if (value.type === "result") value.status ??= value.isError ? "failed" : "ok";
  // That release logged its requests as it sent them. With this dialect the encoder adds nothing to them.
  if (value.type === "request") value.dialect ??= { api: "messages", provider: "anthropic" };
  // The value itself is used, not zod's copy, so that what is sent again keeps its key order.
  return position.safeParse(value).success && entry.safeParse(value).success ? (value as LogRecord) : undefined;
}
