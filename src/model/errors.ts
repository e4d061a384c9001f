import { UserError } from "../base/errors.js";

/** The loop can repair the first three by changing the request. */
export type ModelFault = "overflow" | "thinking" | "image" | "auth" | "other";

/** A request that failed for good, after any retries. The message is written for the user. */
export class ModelError extends UserError {
  constructor(
    message: string,
    readonly fault: ModelFault,
    readonly status?: number,
    /** For an overflow: the window in tokens, when the endpoint named it. */
    readonly contextWindow?: number,
  ) {
    super(message);
  }
}
