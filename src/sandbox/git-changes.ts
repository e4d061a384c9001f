// What becomes of a change to one of git's control files: it is the user's, or it is taken back.
import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../base/errors.js";
import { displayPath } from "../files/paths.js";
import type { ShellOptions } from "../shell/types.js";
import type { AskGit } from "./ask-git.js";
import { GitConfig, type Reading, unsafeKeys } from "./git-config.js";
import { nameSome } from "./hints.js";
import { statsOf } from "./layout.js";

export class GitChanges {
  /** By the inode of the folder and the file's name, so that a repository can be moved. */
  readonly #configs = new Map<string, GitConfig>();

  constructor(
    private readonly options: ShellOptions,
    private readonly askGit: AskGit,
    private readonly newCopyPath: () => string,
  ) {}

  /** The change is the user's. With `isInDoubt` a process could have made it too, so they hear of its unsafe keys. */
  accept(path: string, isInDoubt: boolean): void {
    if (basename(path) === "commondir") return;
    const config = this.#configAt(path);
    if (isInDoubt) this.#warnOfStaying(path, config.read(path));
    config.trust(path);
  }

  /** The config as the user last left it. */
  usersText(path: string): string {
    return this.#configAt(path).usersText;
  }

  /** Removes what is unsafe in the change, and says what that was. */
  takeBack(path: string): string | undefined {
    if (basename(path) === "commondir") return this.#removeRedirect(path);
    const config = this.#configAt(path);
    const reading = config.read(path);
    const isUnchecked = reading.text === undefined;
    const copy = (isUnchecked || reading.unsafe.length > 0) && config.clean(path, reading, this.newCopyPath());
    if (!copy) {
      this.#warnOfStaying(path, reading);
      return undefined;
    }
    const what = `${isUnchecked ? "a change too large to check" : nameSome(unsafeKeys(reading))} in ${this.#shown(path)}`;
    const cause = "it appeared while a command or job ran, and is not known to be harmless";
    this.options.warn(`Removed ${what}: ${cause}. If it was yours, copy it back from ${this.#shown(copy)} later.`);
    return what;
  }

  /** Outside a worktree's folder, a `commondir` has one use: to make git read another config than the protected one. */
  #removeRedirect(path: string): string | undefined {
    if (basename(dirname(dirname(path))) === "worktrees" || !attempt(() => rmSync(path) ?? true)) return undefined;
    const name = this.#shown(path);
    this.options.warn(`Removed ${name}: it appeared while a command or job ran, and makes git read another config.`);
    return name;
  }

  #warnOfStaying(path: string, reading: Reading): void {
    const { warn } = this.options;
    const name = this.#shown(path);
    if (!reading.entries) warn(`${name} changed while a command or job ran, and could not be checked. Have a look.`);
    if (reading.unsafe.length === 0) return;
    const keys = nameSome(unsafeKeys(reading));
    warn(`${name} got ${keys} while a command or job ran. Unless that was you, have a look: git may run a program.`);
  }

  #configAt(path: string): GitConfig {
    const id = `${statsOf(dirname(path))?.ino} ${basename(path)}`;
    const config = this.#configs.get(id) ?? new GitConfig(this.askGit);
    this.#configs.set(id, config);
    return config;
  }

  #shown(path: string): string {
    return displayPath(this.options.places.cwd, path);
  }
}
