// Commands write only what undo holds or a tool can make again. For anything else the user is asked once for each
// project, and without a yes it is read-only.
import type { Agent } from "../../../agent/agent.js";
import type { Context } from "../../../agent/context.js";
import { displayPath, isInside } from "../../../files/paths.js";

/** Past this many, the folder that holds them is asked about in their place. */
const MAX_PATHS = 20;

export class UnheldPaths {
  readonly #agent: Agent;
  /** The setting `sandbox.allowWrite`, which is a yes in advance. */
  readonly #allowWrite: string[];
  /** What the user and the model have been told is read-only. */
  readonly #announced = new Set<string>();
  /** A question that was passed over is not asked again in this run. */
  readonly #asked = new Set<string>();

  constructor(agent: Agent, allowWrite: string[]) {
    this.#agent = agent;
    this.#allowWrite = allowWrite;
  }

  /** Those of the paths, each with its size in words, that commands may not change. `roots` hold them all. */
  findClosed(unheld: Map<string, string>, roots: string[]): Map<string, string> {
    const { answers } = this.#agent.workspace.policy;
    const isOpen = (path: string): boolean =>
      this.#allowWrite.some((folder) => isInside(folder, path)) || answers.get("write", path) === true;
    let closed = [...unheld].filter(([path]) => !isOpen(path));
    for (const root of roots) {
      const others = closed.filter(([path]) => !isInside(root, path));
      if (closed.length - others.length <= MAX_PATHS) continue;
      closed = isOpen(root) ? others : [...others, [root, `${closed.length - others.length} of its files do not fit`]];
    }
    return new Map(closed);
  }

  /** A piped line was written before the question was known, so only a person at a terminal or in an editor is asked. */
  needsQuestion(closed: Map<string, string>): boolean {
    const { host } = this.#agent;
    return host.attended && host.approve !== undefined && [...closed.keys()].some((path) => this.#isUnanswered(path));
  }

  async ask(closed: Map<string, string>, context: Context): Promise<void> {
    const unanswered = new Map([...closed].filter(([path]) => this.#isUnanswered(path)));
    const answer = await context.ask({
      detail: `Undo cannot hold ${this.#describe(unanswered)}. After a no, commands can only read there.`,
      text: "let commands change it anyway, in this project?",
      confirm: true,
    });
    for (const subject of context.signal.aborted ? [] : unanswered.keys()) {
      this.#asked.add(subject);
      if (answer) this.#agent.workspace.policy.answers.save({ kind: "write", subject, allowed: answer === "y" });
    }
  }

  /** Makes the paths read-only for commands. Where the sandbox cannot do that, it gives the reason why none may run. */
  async protect(closed: Map<string, string>, roots: string[], context: Context): Promise<string | undefined> {
    const { policy, shell } = this.#agent.workspace;
    policy.readOnlyPaths = [...closed.keys()];
    if (closed.size === 0) return undefined;
    const { tier } = await shell.sandbox();
    // Landlock can withhold a whole writable folder, but nothing inside one.
    const isWhole = (path: string): boolean => roots.every((root) => root === path || !isInside(root, path));
    const canProtect = tier === "landlock" ? policy.readOnlyPaths.every(isWhole) : tier !== "off" && tier !== "none";
    const cause = `Undo cannot hold ${this.#describe(closed)}`;
    const remedy =
      "The user can allow changes there with sandbox.allowWrite in the settings, or with --no-checkpoints.";
    if (!canProtect) return `Not run. ${cause}, and no sandbox here can make that read-only. ${remedy}`;
    if (policy.readOnlyPaths.every((path) => this.#announced.has(path))) return undefined;
    for (const path of closed.keys()) this.#announced.add(path);
    context.note(`${cause}, so commands can only read there. ${remedy}`);
    context.notify(`${cause}, so commands can only read there. sandbox.allowWrite opens it.`, "warning");
    return undefined;
  }

  #isUnanswered(path: string): boolean {
    return !this.#asked.has(path) && this.#agent.workspace.policy.answers.get("write", path) === undefined;
  }

  #describe(paths: Map<string, string>): string {
    const { cwd } = this.#agent.workspace.places;
    return [...paths].map(([path, size]) => `${path === cwd ? path : displayPath(cwd, path)} (${size})`).join(", ");
  }
}
