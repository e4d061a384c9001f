// What the model is told when a person refuses a tool call, at the prompt or in an editor.
import type { Approval } from "../../agent/context.js";

export const REFUSED: Approval = { allow: false, message: "The user said no to this call. Do not work around that." };
export const STOPPED: Approval = { allow: false, interrupt: true, message: "The user said no, and stopped you." };
