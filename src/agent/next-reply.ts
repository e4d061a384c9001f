// Gets the conversation's next reply: brings the log up to date, asks, and repairs what the API rejects.
import * as z from "zod";
import { ModelError } from "../model/errors.js";
import type { InputBlock, Reply, ToolSchema } from "../model/types.js";
import { MODE_SUMMARIES } from "../policy/modes.js";
import { lastOfType } from "../session/chain.js";
import type { LogRecord } from "../session/records.js";
import type { Session } from "../session/session.js";
import { withGrace } from "./callbacks.js";
import { relieveOverflow, relievePressure } from "./compaction.js";
import type { Context } from "./context.js";
import { callModel } from "./model-call.js";
import type { Tool } from "./tool.js";
import { watchForTruncation } from "./truncation.js";
import type { Conversation, Turn } from "./turn.js";

const REPAIRS = {
  thinking: "The API rejected earlier thinking, so it is no longer sent. The conversation itself is whole.",
  image: "The API rejected an image, so the images so far were replaced by a note.",
};

export async function nextReply(turn: Turn): Promise<Reply> {
  const { conversation } = turn;
  await bringUpToDate(turn);
  if (await relievePressure(turn)) await bringUpToDate(turn);

  const faults: string[] = [];
  for (;;) {
    try {
      const reply = await callModel(turn, "turn");
      watchForTruncation(conversation);
      return reply;
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      const { fault } = error;
      const attempt = faults.filter((earlier) => earlier === fault).length;
      faults.push(fault);
      if (fault === "overflow") await relieveOverflow(turn, error, attempt);
      else if ((fault === "thinking" || fault === "image") && attempt === 0) {
        await recordPrefix(
          conversation,
          `the API rejected ${fault === "image" ? "an image" : "thinking"}`,
          fault === "image",
        );
        turn.context.notify(REPAIRS[fault], "warning");
      } else throw error;
      await bringUpToDate(turn);
    }
  }
}

async function bringUpToDate({ conversation, context, signal }: Turn): Promise<void> {
  await withGrace(recordPrefix(conversation), signal, 0);
  noteMode(context);
  deliverNotes(conversation);
  for (const text of conversation.steering.splice(0)) {
    appendUser(conversation.session, "steer", [{ type: "text", text }]);
    conversation.emit({ type: "steered", text });
  }
}

/** The model hears of each change of mode, and at the start only of plan mode, which changes what it should do. */
function noteMode({ mode, note, record, records }: Context): void {
  const known = records("mode").at(-1);
  if (known === mode) return;
  record("mode", mode);
  if (mode === "plan") note("Plan mode is on: nothing can be changed. Explore, then present a plan and wait.");
  else if (known !== undefined) note(`The permission mode is now ${mode}: ${MODE_SUMMARIES[mode]}.`);
}

export function deliverNotes({ session, notes }: Conversation): void {
  const wrap = (note: string): InputBlock => ({ type: "text", text: `<system-reminder>\n${note}\n</system-reminder>` });
  appendUser(session, "note", notes.splice(0).map(wrap));
}

/** The one door for user-side text, so that nothing blank or ill-formed enters the history. */
export function appendUser(session: Session, kind: LogRecord<"user">["kind"], blocks: InputBlock[]): void {
  const content = blocks
    .filter((block) => block.type !== "text" || block.text.trim() !== "")
    .map((block) => (block.type === "text" ? { type: block.type, text: block.text.toWellFormed() } : block));
  if (content.length > 0) session.append({ type: "user", kind, content });
}

/** Appends a prefix record when the one in force no longer holds, or when there is a `reason` to start afresh. */
async function recordPrefix(conversation: Conversation, reason?: string, dropImages?: boolean): Promise<void> {
  const { session, model, systemPrompt: system } = conversation;
  const tools = (await conversation.tools()).map((tool) => toolSchema(tool, model.official));
  const endpoint = model.baseUrl;
  const last = lastOfType(session.chain(), "prefix");
  if (!last) reason ??= "the session started";
  else if (last.endpoint !== endpoint) reason ??= "the endpoint changed";
  else if (last.system !== system) reason ??= "the system prompt changed";
  else if (JSON.stringify(last.tools) !== JSON.stringify(tools)) reason ??= "the tools changed";
  if (reason) session.append({ type: "prefix", reason, system, tools, endpoint, dropImages: dropImages || undefined });
}

const inputSchemas = new WeakMap<Tool, object>();

export function toolSchema(tool: Tool, streamsInput: boolean): ToolSchema {
  const input_schema = tool.jsonSchema ?? inputSchemas.get(tool) ?? jsonSchemaOf(tool.input);
  inputSchemas.set(tool, input_schema);
  // Without eager streaming a long Write is silent until it is complete.
  return {
    name: tool.name,
    description: tool.description,
    input_schema,
    ...(streamsInput && { eager_input_streaming: true }),
  };
}

function jsonSchemaOf(input: z.ZodType): object {
  const { $schema: _, ...schema } = z.toJSONSchema(input, {
    io: "input",
    unrepresentable: "any",
    override({ jsonSchema }) {
      // zod bounds every integer by 2^53, which only costs tokens.
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema;
}
