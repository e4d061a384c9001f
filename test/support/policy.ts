// A policy over a throw-away home and project, with no agent around it.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { findPlaces } from "../../src/files/places.js";
import { Policy } from "../../src/policy/policy.js";
import { tempDir, writeFiles } from "./world.js";

/** `files` are relative to the project, so "../home/x" lies in the home folder. */
export function createPolicies(files = {}) {
  const root = tempDir();
  const [home, cwd, outside] = ["home", "project", "outside"].map((name) => join(root, name));
  for (const dir of [home, cwd, outside]) mkdirSync(dir);
  writeFiles(cwd, files);
  const places = findPlaces(cwd, { HOME: home });
  const sources = (rules = []) => rules.map((rule) => ({ rule, base: cwd }));
  const make = ({ mode = "auto", allow, ask, deny, sandbox = "sandboxed", ...rest } = {}) =>
    new Policy({
      places,
      mode,
      allow: sources(allow),
      ask: sources(ask),
      deny: sources(deny),
      confinement: async () => sandbox,
      ...rest,
    });
  const at = (path) => join(cwd, path);
  return {
    ...{ root, home, cwd, outside, make, at },
    read: (path) => ["Read", [{ kind: "read", path: at(path) }]],
    edit: (path, tool = "Edit") => [tool, [{ kind: "write", path: at(path) }]],
  };
}

export const command = (text, unsandboxed = false) => ["Bash", [{ kind: "command", command: text, unsandboxed }]];
export const host = (name) => ["WebFetch", [{ kind: "host", host: name }]];
export const external = (tool) => [tool, [{ kind: "external" }]];

export async function decide(policy, [tool, access], hook) {
  return (await policy.judge(tool, access, hook)).decision;
}
