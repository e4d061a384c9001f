// The rows that are repainted: what is running, what waits, and the editor.
import { oneLine } from "../../../base/text.js";
import type { Editor } from "./editor.js";
import { EMPTY_FRAME, type Frame } from "./screen.js";
import { style, visible } from "./style.js";
import type { Activity } from "./terminal.js";
import { clip, NARROW } from "./width.js";

const MAX_ROWS = 8;

interface LiveState {
  editor: Editor;
  /** It has no editor until it takes keys. */
  question: { editor?: Editor } | undefined;
  activity: Activity | undefined;
  waiting: string[];
}

export function liveFrame({ editor, question, activity, waiting }: LiveState, width: number, height: number): Frame {
  const maxRows = Math.max(1, Math.min(MAX_ROWS, height - 1));
  const short = (text: string): string => visible(oneLine(text, width));
  const { text: draft } = editor.draft;
  const status = question ? [] : (activity?.rows() ?? []);
  if (draft && question?.editor) status.push(style.dim(`  your draft is kept: ${short(draft)}`));
  else if (draft && question) status.push(style.yellow("  a question waits until you stop typing"));
  if (waiting.length > 0) {
    const when = activity?.steering.length ? "sent after this step" : "runs next";
    const hint = width < NARROW ? "" : `  (${when}; Up edits)`;
    const queued = `  ${style.cyan("queued:")} ${short(waiting.join(" · "))}`;
    status.push(clip(queued, width - 1 - hint.length) + style.dim(hint));
  }
  // An empty "you>" just under a question would invite an answer that cannot count yet.
  const focus = question && !draft ? question.editor : (question?.editor ?? editor);
  const input = focus?.frame(width, Math.max(1, maxRows - Math.min(2, status.length))) ?? EMPTY_FRAME;
  const above = status.slice(Math.max(0, status.length - (maxRows - input.rows.length)));
  const rows = [...above.map((row) => clip(row, width)), ...input.rows];
  return { rows, cursorRow: above.length + input.cursorRow, beforeCursor: input.beforeCursor };
}
