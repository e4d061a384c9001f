// Shared by the tests of docs/limits.md.
import { createWorld } from "./world.js";

export const MIB = 2 ** 20;
export const many = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** A world whose runs have a capped heap. */
export async function cappedWorld(options) {
  const world = await createWorld(options);
  world.env.NODE_OPTIONS = "--max-old-space-size=256";
  return world;
}
