import type { LogRecord } from "../session/records.js";

/** What the page holds. The viewer rebuilds each request from the logs with the same code that sent it. */
export interface PageData {
  /** The session's own log, then its subagents'. */
  logs: LogRecord[][];
  damagedLines: number;
}
