// Messages for a person, where stdout belongs to a program or the prompt is not open.

import type { AgentEvent } from "../../agent/events.js";
import { inert } from "../../base/terminal-text.js";

export function tell(line: string): void {
  process.stderr.write(`${inert(line)}\n`);
}

export function warn(text: string): void {
  tell(`warning: ${text}`);
}

/** What a person should see whatever the format. */
export function tellTrouble(event: AgentEvent): void {
  if (event.type === "notice" && event.level === "warning") warn(event.text);
  if (event.type === "retry") {
    tell(`  ${event.reason}; retry ${event.attempt}/${event.maxAttempts} in ${Math.ceil(event.delayMs / 1000)}s`);
  }
}
