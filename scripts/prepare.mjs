// npm runs this after an install in a clone, before a pack, and when installing from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

const npm = (...args) => execFileSync("npm", args, { stdio: ["ignore", 2, 2] });

// A global install from git gets here without the build tools. npm prepares it in the very folder that it is
// filling with dependencies, and the two collide. It does one after the other for a package that bundles
// something, which is the only reason for `bundleDependencies` in package.json.
if (!existsSync("node_modules/esbuild")) npm("ci", "--global=false", "--include=dev", "--ignore-scripts");
npm("run", "--silent", "build");
