// /new, /fork, /list, /resume, /rename, /delete and /history.
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { count, oneLine, withCommas } from "../../base/text.js";
import { homePath } from "../../files/paths.js";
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
import { clip, NARROW, widthOf } from "../../terminal/text.js";
import type { Reloader } from "./reload.js";
import { age } from "./render/lines.js";
import { View } from "./view.js";

const PAGE_ROWS = 15;
const MIN_TITLE_CELLS = 16;
const NO_TURNS = "this session has no turns yet";

type Listing = { sessions: SessionInfo[]; shown: number; everywhere: boolean };

export interface SessionCommands {
  commands: LoadedCommand[];
  completions(): Completions["items"];
  /** Right after /list, a bare number means `/resume NUMBER`. Call this for every line that runs. */
  expandNumber(typed: string): string;
}

export function createSessionCommands(agent: Agent, view: View, reloader?: Reloader): SessionCommands {
  const { places, shell } = agent.workspace;
  const { terminal } = view;
  /** The last /list. A session's number refers to it, although later turns reorder the sessions. */
  let listed: Listing | undefined;
  let justListed = false;

  async function switchTo(opened: OpenedSession): Promise<void> {
    await agent.switchSession(opened);
    // What extensions have queued was meant for the old session.
    if (terminal.attended) terminal.automatic.length = 0;
  }

  async function startNew(): Promise<string> {
    const { saved, id } = agent.session;
    const done = `new session${saved ? ` · /resume ${id.slice(0, 8)} goes back` : ""}`;
    const hasChanged = await reloader?.hasChanged();
    // The jobs would end with the agent.
    const reloads = hasChanged && shell.runningJobs().length === 0;
    if (reloads) await reloader?.reload();
    else await switchTo({ session: newSession(agent.store), source: "clear" });
    view.calls = [];
    if (reloads) return `${done} · settings and skills were read again`;
    if (!hasChanged) return done;
    return `${done}\nchanged settings and skills are not read while a job runs; stop it, then /new`;
  }

  async function fork(): Promise<string> {
    const { session, store, pending } = agent;
    if (session.status().turns === 0) return NO_TURNS;
    const notes = [...pending.notes];
    await switchTo({ session: forkSession(store, session.records), source: "fork" });
    agent.session.save();
    pending.notes.push(...notes);
    const back = ` · /resume ${session.id.slice(0, 8)} goes back to the original`;
    return `this is a copy now${session.saved ? back : ""}`;
  }

  async function list(args: string): Promise<CommandOutput | string> {
    if (args === "more" && listed) return nextPage(listed);
    const everywhere = /^all(\s|$)/.test(args);
    const word = everywhere ? args.slice(3).trim() : args;
    const all = listSessions(places.home, everywhere ? undefined : places.cwd);
    const sessions = word ? await searchSessions(all, word) : all;
    if (sessions.length === 0) {
      const none = `no ${word ? `session mentions "${word}"` : "saved sessions"}`;
      return everywhere ? none : `${none} in this folder · /list all${word && ` ${word}`} looks in every folder`;
    }
    listed = { sessions, shown: 0, everywhere };
    return nextPage(listed);
  }

  function nextPage(listing: Listing): CommandOutput | string {
    if (listing.shown >= listing.sessions.length) return "that was all";
    // If the list was shown during a turn, the next bare number may answer the model, so it resumes nothing.
    justListed = terminal.attended && !view.inTurn;
    const table = pageOf(listing, agent, terminal.width);
    listing.shown += PAGE_ROWS;
    const older = listing.sessions.length - listing.shown;
    const more = older > 0 ? ` · /list more shows older ones (${withCommas(older)})` : "";
    return { table, text: `/resume NUMBER opens one${more}` };
  }

  function find(reference: string): SessionInfo {
    const numbered = /^\d+$/.test(reference) ? listed?.sessions[Number(reference) - 1] : undefined;
    if (listed && !numbered && /^\d{1,3}$/.test(reference)) {
      throw new UserError(`The last list has no number ${reference}. /list shows the sessions again.`);
    }
    return findSession(places, numbered?.id ?? reference.replace(/^"(.*)"$/, "$1"));
  }

  async function resume(reference: string): Promise<CommandOutput | string | undefined> {
    if (!reference) return list("");
    const info = find(reference);
    if (info.id === agent.session.id) return "you are in that session already";
    await switchTo({ session: resumeSession(agent.store, info), source: "resume" });
    return void view.showResumed(agent.session);
  }

  function rename(args: string): string {
    const name = oneLine(args.replace(/^"(.*)"$/, "$1"), 80);
    if (!name) throw new UserError("Give the name: /rename NAME");
    if (/^\d+$/.test(name)) throw new UserError("A number would be taken for a place in /list. Use a word too.");
    agent.session.rename(name);
    return `this session is now "${name}"`;
  }

  async function remove(reference: string, context: Context): Promise<string> {
    if (!reference) throw new UserError("Say which one: /delete NUMBER, with a number from /list.");
    const { id, name, title, turns, updatedAt } = find(reference);
    const isCurrent = id === agent.session.id;
    const detail = `"${name ?? title}" · ${count(turns, "turn")} · ${age(updatedAt)}`;
    const text = `delete ${isCurrent ? "this" : "that"} session for good?`;
    if ((await context.ask({ text, detail, confirm: true })) !== "y") return "nothing was deleted";
    if (isCurrent) {
      await switchTo({ session: newSession(agent.store), source: "clear" });
      view.calls = [];
    }
    deleteSession(places.home, id);
    return isCurrent ? "deleted; this is a new session" : "deleted";
  }

  function history(args: string): string | undefined {
    if (!/^([1-9]\d*)?$/.test(args)) throw new UserError("Use /history for all turns, or /history 3 for the last 3.");
    if (agent.session.status().turns === 0) return NO_TURNS;
    // The replay gets a view of its own, since the main one may be in the middle of a streamed reply.
    return void new View(terminal, view.calls).replay(agent.session, Number(args) || Infinity);
  }

  return {
    commands: [
      { name: "new", aliases: ["clear", "reset"], description: "start a new session", run: startNew },
      { name: "fork", replaceable: true, description: "go on in a copy of this session", run: fork },
      {
        name: "list",
        aliases: ["sessions"],
        atOnce: true,
        argumentHint: "[all] [WORD]",
        description: "list or search sessions, here or in all folders",
        run: list,
      },
      {
        name: "resume",
        aliases: ["continue"],
        argumentHint: "SESSION",
        description: "go back to an earlier session",
        run: resume,
      },
      {
        name: "rename",
        aliases: ["name", "title"],
        argumentHint: "NAME",
        description: "name this session",
        run: rename,
      },
      { name: "delete", argumentHint: "SESSION", description: "delete a session", run: remove },
      {
        name: "history",
        aliases: ["transcript"],
        atOnce: true,
        argumentHint: "[TURNS]",
        description: "show this conversation again",
        run: history,
      },
    ],
    completions() {
      const sessions = listed?.sessions ?? listSessions(places.home, places.cwd);
      return sessions.flatMap(({ name, title }, at) =>
        [String(at + 1), name ?? []].flat().map((value) => ({ value, note: name ?? title })),
      );
    },
    expandNumber(typed) {
      const picks = justListed && /^\d+$/.test(typed.trim());
      justListed = false;
      return picks ? `/resume ${typed.trim()}` : typed;
    },
  };
}

/** The table of a listing's next page. The titles get the room that the other columns leave. */
function pageOf({ sessions, shown, everywhere }: Listing, agent: Agent, width: number): string[][] {
  const { home, userHome } = agent.workspace.places;
  const page = sessions.slice(shown, shown + PAGE_ROWS);
  const isWide = width >= NARROW;
  const rows = [[] as string[], ...page.map((): string[] => [])];
  let room = width - 2;
  function addColumn(heading: string, cellOf: (session: SessionInfo, at: number) => string): void {
    const cells = [heading, ...page.map(cellOf)];
    for (const [at, cell] of cells.entries()) rows[at]?.push(cell);
    room -= Math.max(...cells.map(widthOf)) + 2;
  }
  function folderOf({ cwd }: SessionInfo): string {
    const path = homePath(cwd, userHome);
    return width < 120 && path.length > 20 ? `…${path.slice(-19)}` : path;
  }
  addColumn("#", ({ id }, at) => `${id === agent.session.id ? "*" : ""}${shown + at + 1}`);
  addColumn("when", ({ updatedAt }) => age(updatedAt));
  if (isWide) addColumn("turns", ({ turns }) => String(turns));
  if (isWide) addColumn("cost", ({ costUsd }) => (costUsd ? formatDollars(costUsd) : ""));
  if (everywhere ? width >= 100 : isWide) addColumn("id", ({ id }) => id.slice(0, 8));
  if (everywhere && isWide) addColumn("folder", folderOf);
  if (page.some(verdictOf)) addColumn("until", verdictOf);
  addColumn("session", ({ id, name, title, unfinished, untilPassed }) => {
    const mark =
      unfinished && untilPassed !== false ? ` (${isSessionOpen(home, id) ? "still open" : "cut short"})` : "";
    return clip(name ?? title, Math.max(MIN_TITLE_CELLS, room) - mark.length) + mark;
  });
  return rows;
}

function verdictOf({ untilPassed }: SessionInfo): string {
  if (untilPassed === undefined) return "";
  return untilPassed ? "passed" : "FAILED";
}
