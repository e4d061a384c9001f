// Some servers, Ollama among them, drop the start of a prompt that does not fit and report no error.

import { withCommas } from "../base/text.js";
import { ModelError } from "../model/failures.js";
import type { Model, Prompt } from "../model/types.js";
import { blockTokens, estimateTokens, recordTokens } from "../session/size.js";
import { formatTokens, promptTokens } from "../session/spend.js";
import type { Turn } from "./agent.js";

/** Less growth than this could be an error of the estimate, and no real window is as small. */
const MIN_TOKENS = 1000;

/** Ollama's window is known, so the refusal that it does not make is made here. */
export function refuseIfCut({ id, served }: Model, prompt: Prompt): void {
  if (served?.server !== "ollama") return;
  const tokens = estimateTokens(prompt);
  if (tokens <= served.window) return;
  const sizes = `about ${withCommas(tokens)} tokens, where OLLAMA_CONTEXT_LENGTH allows ${withCommas(served.window)}`;
  throw new ModelError(`The conversation is too long for ${id} (${sizes}).`, "overflow");
}

/** After a reply: warns once if the input that the server reports did not grow with the conversation. */
export function watchForTruncation({ agent, context }: Turn): void {
  const { session, model } = agent;
  if (model.official || model.toldOfTruncation) return;
  const chain = session.chain();
  const last = chain.at(-1);
  const reported = last?.type === "reply" ? promptTokens(last.usage) : 0;
  if (reported < MIN_TOKENS) return;

  let added = 0;
  for (let index = chain.length - 2; index >= 0; index--) {
    const record = chain[index];
    if (!record || record.type === "compaction" || record.type === "prefix") return;
    if (record.type !== "reply") added += recordTokens(record);
    else if (record.aside) continue;
    else if (record.model !== model.id || promptTokens(record.usage) < reported) return;
    // A server need not count thinking as input.
    else added += blockTokens(record.content.filter((block) => block.type !== "thinking"));
    if (record.type === "reply" && added > MIN_TOKENS) break;
  }
  model.toldOfTruncation = true;
  const sign = `The reported input has stopped growing at ${formatTokens(reported)} tokens while the conversation grows`;
  const advice = `Raise its context length, or start with ${agent.workspace.names.contextWindow} ${reported}.`;
  context.notify(`${sign}, so the server may be truncating it silently. ${advice}`, "warning");
}
