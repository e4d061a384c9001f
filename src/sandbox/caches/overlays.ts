// An overlay mount lets commands read the user's package cache, while what they write goes to a folder of the repository.
// Two mounts on one upper folder are incoherent, so an agent mounts each once, in the namespace that its commands enter.
import { chmodSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../base/errors.js";
import { type Lock, tryLock } from "../../files/lock.js";
import { folderKey, type Places, repositoryData } from "../../files/places.js";
import { runBriefly } from "../../process/process-tree.js";

/** Each agent in a repository needs upper folders of its own. Any further agent gets the private caches. */
const MAX_AGENTS = 8;

export class Overlays {
  readonly #places: Places;
  readonly #mounts = new Map<string, Promise<string | undefined>>();
  #slot?: { folder: string; lock: Lock };

  constructor(places: Places) {
    this.#places = places;
  }

  /** `mount` runs that program in the namespace. Gives the mount point there of each cache whose overlay mounts. */
  async mountAll(caches: string[], mount: string[]): Promise<Map<string, string>> {
    const points = await Promise.all(caches.map((cache) => this.#mountOnce(cache, mount)));
    return new Map(caches.flatMap((cache, at) => (points[at] ? [[cache, points[at]]] : [])));
  }

  #mountOnce(lower: string, mount: string[]): Promise<string | undefined> {
    // A cache that the user deletes and makes again gets a new upper folder, since the old one refers to what is gone.
    const name = `${folderKey(lower)}-${attempt(() => statSync(lower).birthtimeMs)}`;
    const key = [...mount, name].join(" ");
    const mounted = this.#mounts.get(key) ?? this.#mount(lower, name, mount).catch(() => undefined);
    this.#mounts.set(key, mounted);
    return mounted;
  }

  async #mount(lower: string, name: string, mount: string[]): Promise<string | undefined> {
    this.#slot ??= this.#takeSlot();
    if (!this.#slot) return undefined;
    const folder = join(this.#slot.folder, name);
    const [upper, work, merged] = [join(folder, "upper"), join(folder, "work"), join(folder, "merged")];
    for (const path of [upper, work, merged]) mkdirSync(path, { recursive: true, mode: 0o700 });
    const layers = Object.entries({ lowerdir: lower, upperdir: upper, workdir: work });
    const options = layers.map(([option, path]) => `${option}=${path.replace(/[\\,:]/g, "\\$&")}`).join(",");
    const { fault } = await runBriefly(
      [...mount, "-n", "-t", "overlay", "-o", `userxattr,${options}`, "overlay", merged],
      {},
    );
    // The kernel makes this folder with mode 0, which would stop the user's `rm -r`.
    attempt(() => chmodSync(join(work, "work"), 0o700));
    return fault ? undefined : merged;
  }

  #takeSlot(): { folder: string; lock: Lock } | undefined {
    for (let slot = 0; slot < MAX_AGENTS; slot++) {
      const folder = join(repositoryData(this.#places), "overlays", String(slot));
      const lock = tryLock(this.#places.home, `overlays-${folderKey(folder)}`);
      if (lock) return { folder, lock };
    }
    return undefined;
  }

  close(): void {
    this.#slot?.lock.release();
  }
}
