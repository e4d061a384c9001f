import * as z from "zod";
import type { LogRecord } from "./records.js";

let schema: z.ZodType<LogRecord> | undefined;

/** The caller goes on with the value itself, not zod's copy, so that what is sent again keeps its key order. */
export function isRecord(value: unknown): value is LogRecord {
  schema ??= recordSchema();
  return schema.safeParse(value).success;
}

function recordSchema(): z.ZodType<LogRecord> {
  const [string, number, flag] = [z.string(), z.number(), z.boolean().optional()];
  const kind = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
    z.object({ type: z.literal(type), ...shape });
  const record = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
    kind(type, { id: z.int().positive(), parent: z.int(), time: number, ...shape });

  const text = kind("text", { text: string });
  const image = kind("image", { source: kind("base64", { media_type: string, data: string }) });
  const input = z.array(z.discriminatedUnion("type", [text, image]));
  const replyBlock = z.discriminatedUnion("type", [
    text,
    kind("thinking", { thinking: string, signature: string }),
    kind("redacted_thinking", { data: string }),
    kind("tool_use", { id: string, name: string, input: z.looseObject({}) }),
    z.looseObject({ type: z.enum(["server_tool_use", "web_search_tool_result"]) }),
  ]);
  const tools = z.array(z.looseObject({ name: string }));
  const usage = z.object({ input: number, output: number, cacheRead: number, cacheWrite: number });
  const spend = { model: string, usage, costUsd: number.optional() };
  const details = z.object({
    summary: string.optional(),
    changed: string.optional(),
    diff: string.optional(),
    command: z.object({ exitCode: number.optional(), durationMs: number, spillPath: string.optional() }).optional(),
  });

  return z.discriminatedUnion("type", [
    record("header", {
      version: number,
      sessionId: string,
      cwd: string,
      subagent: z.object({ type: string, callId: string }).optional(),
    }),
    record("prefix", { reason: string, system: string, tools, endpoint: string, dropImages: flag }),
    record("user", { kind: z.enum(["context", "prompt", "steer", "note"]), content: input }),
    record("request", {
      params: z.looseObject({ model: string, max_tokens: number }),
      purpose: z.enum(["turn", "summary", "search"]),
      own: z
        .object({
          tools: tools.optional(),
          system: input.optional(),
          messages: z.array(
            z.object({ role: z.enum(["user", "assistant"]), content: z.array(z.union([image, replyBlock])) }),
          ),
        })
        .optional(),
    }),
    record("reply", { request: number, content: z.array(replyBlock), stopReason: string, aside: flag, ...spend }),
    record("failure", { request: number, message: string }),
    record("result", {
      callId: string,
      content: input,
      isError: z.boolean(),
      label: string,
      details: details.optional(),
      keep: flag,
    }),
    record("compaction", { keepFrom: number, summary: string.optional() }),
    record("spend", { sessionId: string, ...spend }),
    record("head", {}),
    record("extension", { name: string, data: z.unknown() }),
    record("status", {
      cwd: string,
      title: string,
      name: string.optional(),
      model: string.optional(),
      turns: number,
      costUsd: number.optional(),
      unfinished: z.boolean(),
    }),
  ]);
}
