import { ofType, textOf } from "../session/chain.js";
import type { Session } from "../session/session.js";

/** The first message survives a resume and a summary, so what it holds need not be paid for twice. */
export function isInOpening(session: Session, text: string): boolean {
  return ofType(session.chain(), "user").some(
    ({ kind, content }) => kind === "context" && textOf(content).includes(text),
  );
}
