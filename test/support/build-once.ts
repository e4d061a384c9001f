import { execFileSync } from "node:child_process";

let built = false;

/** Tests drive the built command, so every run starts from a fresh build. */
export default function buildOnce() {
  if (!built) execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  built = true;
}
