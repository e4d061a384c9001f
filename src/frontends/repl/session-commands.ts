// /new, /fork, /list, /resume, /rename, /delete and /history.
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { count, oneLine, withCommas } from "../../base/text.js";
import { forkSession, newSession, type OpenedSession, resumeSession } from "../../session/open.js";
import { formatDollars } from "../../session/spend.js";
import {
  deleteSession,
  findSession,
  isSessionOpen,
  listSessions,
  type SessionInfo,
  searchSessions,
} from "../../session/store.js";
import type { Completions } from "../../terminal/terminal.js";
import { clip, NARROW } from "../../terminal/text.js";
import type { Reloader } from "./reload.js";
import { age, homePath } from "./render/lines.js";
import { replay, showResumed } from "./replay.js";
import { View } from "./view.js";

const PAGE_ROWS = 15;

type Listing = { sessions: SessionInfo[]; shown: number; everywhere: boolean };

export class SessionCommands {
  readonly #agent: Agent;
  readonly #view: View;
  readonly #reloader: Reloader | undefined;
  /** The last /list. A session's number refers to it, although later turns reorder the sessions. */
  #listed: Listing | undefined;
  #justListed = false;

  constructor(agent: Agent, view: View, reloader?: Reloader) {
    this.#reloader = reloader;
    this.#agent = agent;
    this.#view = view;
  }

  readonly commands: LoadedCommand[] = [
    {
      name: "new",
      aliases: ["clear", "reset"],
      description: "start a new session",
      run: () => this.#reloadOrStartNew(),
    },
    { name: "fork", replaceable: true, description: "go on in a copy of this session", run: () => this.#fork() },
    {
      name: "list",
      aliases: ["sessions"],
      atOnce: true,
      argumentHint: "[all] [WORD]",
      description: "list or search sessions, here or in all folders",
      run: (args) => this.#list(args),
    },
    {
      name: "resume",
      aliases: ["continue"],
      argumentHint: "SESSION",
      description: "go back to an earlier session",
      run: (reference) => this.#resume(reference),
    },
    {
      name: "rename",
      aliases: ["name", "title"],
      argumentHint: "NAME",
      description: "name this session",
      run: (name) => this.#rename(name),
    },
    {
      name: "delete",
      argumentHint: "SESSION",
      description: "delete a session",
      run: (reference, context) => this.#delete(reference, context),
    },
    {
      name: "history",
      aliases: ["transcript"],
      atOnce: true,
      argumentHint: "[TURNS]",
      description: "show this conversation again",
      run: (turns) => this.#history(turns),
    },
  ];

  async #reloadOrStartNew(): Promise<string> {
    const { saved, id } = this.#agent.session;
    const done = `new session${saved ? ` · /resume ${id.slice(0, 8)} goes back` : ""}`;
    const hasChanged = await this.#reloader?.hasChanged();
    // The jobs would end with the agent.
    if (hasChanged && this.#agent.workspace.shell.runningJobs().length === 0) {
      await this.#reloader?.openSuccessor();
      return `${done} · settings and skills were read again`;
    }
    await this.#startNew();
    return hasChanged ? `${done}\nchanged settings and skills are not read while a job runs; stop it, then /new` : done;
  }

  async #startNew(): Promise<void> {
    await this.#switchTo({ session: newSession(this.#agent.store), source: "clear" });
    this.#view.calls = [];
  }

  async #fork(): Promise<string> {
    const { session, store, pending } = this.#agent;
    if (session.status().turns === 0) return "this session has no turns yet";
    const notes = [...pending.notes];
    await this.#switchTo({ session: forkSession(store, session.records), source: "fork" });
    this.#agent.session.save();
    pending.notes.push(...notes);
    return `this is a copy now${session.saved ? ` · /resume ${session.id.slice(0, 8)} goes back to the original` : ""}`;
  }

  async #list(args: string): Promise<CommandOutput | string> {
    if (args === "more" && this.#listed) return this.#nextPage(this.#listed);
    const { home, cwd } = this.#agent.workspace.places;
    const everywhere = /^all(\s|$)/.test(args);
    const word = everywhere ? args.slice(3).trim() : args;
    const all = listSessions(home, everywhere ? undefined : cwd);
    const sessions = word ? await searchSessions(all, word) : all;
    if (sessions.length === 0) {
      const none = `no ${word ? `session mentions "${word}"` : "saved sessions"}`;
      return everywhere ? none : `${none} in this folder · /list all${word && ` ${word}`} looks in every folder`;
    }
    this.#listed = { sessions, shown: 0, everywhere };
    return this.#nextPage(this.#listed);
  }

  async #resume(reference: string): Promise<CommandOutput | string | undefined> {
    if (!reference) return this.#list("");
    const info = this.#find(reference);
    if (info.id === this.#agent.session.id) return "you are in that session already";
    await this.#switchTo({ session: resumeSession(this.#agent.store, info), source: "resume" });
    showResumed(this.#agent.session, this.#view);
    return undefined;
  }

  async #switchTo(opened: OpenedSession): Promise<void> {
    await this.#agent.switchSession(opened);
    if (this.#view.terminal.attended) this.#view.terminal.dropAutomatic();
  }

  #rename(args: string): string {
    const name = oneLine(args.replace(/^"(.*)"$/, "$1"), 80);
    if (!name) throw new UserError("Give the name: /rename NAME");
    if (/^\d+$/.test(name)) throw new UserError("A number would be taken for a place in /list. Use a word too.");
    this.#agent.session.rename(name);
    return `this session is now "${name}"`;
  }

  async #delete(reference: string, context: Context): Promise<string> {
    if (!reference) throw new UserError("Say which one: /delete NUMBER, with a number from /list.");
    const session = this.#find(reference);
    const isCurrent = session.id === this.#agent.session.id;
    const detail = `"${titleOf(session)}" · ${count(session.turns, "turn")} · ${age(session.updatedAt)}`;
    const text = `delete ${isCurrent ? "this" : "that"} session for good?`;
    if ((await context.ask({ text, detail, confirm: true })) !== "y") return "nothing was deleted";
    if (isCurrent) await this.#startNew();
    deleteSession(this.#agent.workspace.places.home, session.id);
    return isCurrent ? "deleted; this is a new session" : "deleted";
  }

  #history(args: string): string | undefined {
    if (!/^([1-9]\d*)?$/.test(args)) throw new UserError("Use /history for all turns, or /history 3 for the last 3.");
    const { session } = this.#agent;
    if (session.status().turns === 0) return "this session has no turns yet";
    // The replay gets a view of its own, since the main one may be in the middle of a streamed reply.
    const view = new View(this.#view.terminal);
    view.calls = this.#view.calls;
    replay(session, view, Number(args) || Number.POSITIVE_INFINITY);
    return undefined;
  }

  /** Right after /list, a bare number means `/resume NUMBER`. Call this for every line that is entered. */
  expandSessionNumber(typed: string): string {
    const picks = this.#justListed && /^\d+$/.test(typed.trim());
    this.#justListed = false;
    return picks ? `/resume ${typed.trim()}` : typed;
  }

  completions(): Completions["items"] {
    const { home, cwd } = this.#agent.workspace.places;
    return (this.#listed?.sessions ?? listSessions(home, cwd)).flatMap((session, at) =>
      [String(at + 1), session.name ?? []].flat().map((value) => ({ value, note: titleOf(session) })),
    );
  }

  #find(reference: string): SessionInfo {
    const listed = /^\d+$/.test(reference) ? this.#listed?.sessions[Number(reference) - 1] : undefined;
    if (this.#listed && !listed && /^\d{1,3}$/.test(reference)) {
      throw new UserError(`The last list has no number ${reference}. /list shows the sessions again.`);
    }
    return findSession(this.#agent.workspace.places, listed?.id ?? reference.replace(/^"(.*)"$/, "$1"));
  }

  #nextPage(listed: Listing): CommandOutput | string {
    const current = this.#agent.session;
    const { places } = this.#agent.workspace;
    const { sessions, shown, everywhere } = listed;
    const { attended, width } = this.#view.terminal;
    const page = sessions.slice(shown, shown + PAGE_ROWS);
    if (page.length === 0) return "that was all";
    // If the list was shown during a turn, the next bare number may answer the model, so it resumes nothing.
    this.#justListed = attended && !this.#view.inTurn;
    listed.shown += page.length;
    const wide = (...cells: string[]): string[] => (width < NARROW ? [] : cells);
    const folder = (cell: string): string[] => (everywhere ? wide(cell) : []);
    const hasChecks = page.some(({ untilPassed }) => untilPassed !== undefined);
    const check = (cell: string): string[] => (hasChecks ? [cell] : []);
    const id = (cell: string): string[] => (everywhere && width < 100 ? [] : wide(cell));
    const columnsWidth = 17 + wide("").length * 17 + id("").length * 10 + folder("").length * 22 + check("").length * 8;
    const room = Math.max(16, width - columnsWidth);
    const rows = page.map((session, at) => {
      const verdict = session.untilPassed === undefined ? "" : session.untilPassed ? "passed" : "FAILED";
      const isUnfinished = session.unfinished && verdict !== "FAILED";
      const mark = isUnfinished ? ` (${isSessionOpen(places.home, session.id) ? "still open" : "cut short"})` : "";
      const path = homePath(session.cwd, places.userHome);
      return [
        `${session.id === current.id ? "*" : ""}${shown + at + 1}`,
        age(session.updatedAt),
        ...wide(String(session.turns), session.costUsd ? formatDollars(session.costUsd) : ""),
        ...id(session.id.slice(0, 8)),
        ...folder(width < 120 && path.length > 20 ? `…${path.slice(-19)}` : path),
        ...check(verdict),
        clip(titleOf(session), room - mark.length) + mark,
      ];
    });
    const older = sessions.length - listed.shown;
    return {
      table: [
        ["#", "when", ...wide("turns", "cost"), ...id("id"), ...folder("folder"), ...check("until"), "session"],
        ...rows,
      ],
      text: `/resume NUMBER opens one${older > 0 ? ` · /list more shows older ones (${withCommas(older)})` : ""}`,
    };
  }
}

function titleOf({ name, title }: SessionInfo): string {
  return name ?? title;
}
