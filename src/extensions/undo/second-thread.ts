// In a large project nearly all of a snapshot's time goes to finding that files are unchanged. A second thread does
// that from the last folder backwards while the scan goes forwards. The scan never waits for it, and needs none of it.
import { Worker } from "node:worker_threads";
import type { Listing } from "./tree.js";

/** A folder is sent again after each change to it, which for a larger one costs more than it saves. */
const MAX_FOLDER_ENTRIES = 2000;
const UNCHANGED = 1;
const SCANNED = 2;

/** It is given as text, since the build's bundles cannot be a thread's entry point. */
const THREAD = `
const { lstatSync } = require("node:fs");
const folders = [];
function isUnchanged({ path, ctime, mtime, inode, size }) {
  try {
    const stats = lstatSync(path);
    return stats.ctimeMs === ctime && stats.mtimeMs === mtime && stats.ino === inode && stats.size === size;
  } catch {
    return false;
  }
}
require("node:worker_threads").parentPort.on("message", ({ slot, files, verdicts }) => {
  if (files) return void (folders[slot] = files);
  for (let at = verdicts.length - 1; at >= 0; at--) {
    if (Atomics.load(verdicts, at) === 0 && folders[at].every(isUnchanged)) Atomics.store(verdicts, at, ${UNCHANGED});
  }
});`;

export class SecondThread {
  readonly #worker = new Worker(THREAD, { eval: true, execArgv: [], env: {} });
  /** By path, the listing that the thread has of each folder, and the place of its verdict. */
  readonly #sent = new Map<string, { slot: number; listing: Listing }>();
  #verdicts: Uint8Array = new Uint8Array();

  constructor() {
    // Without the thread a scan is only slower.
    this.#worker.on("error", () => {}).unref();
  }

  startScan(): void {
    this.#verdicts = new Uint8Array(new SharedArrayBuffer(this.#sent.size));
    this.#worker.postMessage({ verdicts: this.#verdicts });
  }

  /** Whether, since the scan began, the thread has found each file of the listing as it is there. */
  foundUnchanged(folder: string, listing: Listing): boolean {
    const sent = this.#sent.get(folder);
    const isChecked = sent && sent.slot < this.#verdicts.length;
    const verdict = isChecked && Atomics.exchange(this.#verdicts, sent.slot, SCANNED);
    if (sent?.listing === listing) return verdict === UNCHANGED;
    if (listing.size > MAX_FOLDER_ENTRIES) return false;
    const slot = sent?.slot ?? this.#sent.size;
    const files = [...listing].flatMap(([name, { kind, ctime, mtime, inode, size }]) =>
      kind === "file" ? { path: `${folder}/${name}`, ctime, mtime, inode, size } : [],
    );
    this.#sent.set(folder, { slot, listing });
    this.#worker.postMessage({ slot, files });
    return false;
  }

  close(): void {
    void this.#worker.terminate();
  }
}
