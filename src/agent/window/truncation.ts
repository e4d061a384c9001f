// Some servers, Ollama among them, drop the start of a prompt that does not fit and report no error.

import { blockTokens, recordTokens } from "../../session/size.js";
import { formatTokens, promptTokens } from "../../session/spend.js";
import type { Agent } from "../agent.js";

/** Less growth than this could be an error of the estimate, and no real window is as small. */
const MIN_TOKENS = 1000;

/** After a reply: warns once if the input that the server reports did not grow with the conversation. */
export function watchForTruncation(agent: Agent): void {
  const { session, model } = agent;
  const { names } = agent.workspace;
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
  agent.emit({
    type: "notice",
    level: "warning",
    text:
      `The reported input has stopped growing at ${formatTokens(reported)} tokens while the conversation grows, so the ` +
      `server may be truncating it silently. Raise its context length, or start with ${names.contextWindow} ${reported}.`,
  });
}
