// When instruction files reach the model: at the start, when they have changed by a resume, and for a subfolder
// or a rule with `paths` when a file there is first touched.

import { dirname } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { type Context, forNextPrompt } from "../../agent/context.js";
import type { LoadedExtension } from "../../agent/extension.js";
import { fingerprint } from "../../base/hash.js";
import { displayPath, isInside, realPath } from "../../files/paths.js";
import { projectFolders } from "../../files/places.js";
import { covers } from "../../policy/path-rules.js";
import { fileViews } from "../../tools/seen.js";
import { type InstructionFile, loadInstructions, renderInstructions } from "./files.js";
import { type Scopes, type Source, sourcesIn, startSources } from "./sources.js";

const MAX_CHARACTERS = 100_000;

/** `late` is set for a file that came after the first message, so a summary would lose it. */
const sentSchema = z.object({ path: z.string(), hash: z.string(), late: z.boolean() });
type Sent = z.infer<typeof sentSchema>;

export async function createInstructions(agent: Agent, use: Scopes): Promise<LoadedExtension> {
  const { workspace } = agent;
  const { places, policy } = workspace;
  let atStart = await startSources(use, workspace);
  const unconditional = (): Source[] => atStart.filter(({ patterns }) => !patterns);
  // Half as many characters as the window has tokens fill about an eighth of it.
  const budget = (): number => Math.min(MAX_CHARACTERS, Math.floor(agent.model.contextWindow / 2));

  /** The files among `sources` and their imports that the model does not have in this form. */
  async function unsent(sources: Source[], late: boolean, context: Context): Promise<string> {
    if (sources.length === 0) return "";
    const sent = new Map(sentFiles(context).map(({ path, hash }) => [path, hash]));
    const loaded = await loadInstructions(sources, workspace);
    const files = loaded.filter((file) => sent.get(file.path) !== hashOf(file));
    for (const file of files) context.record("instructions", { path: file.path, hash: hashOf(file), late });
    return renderInstructions(files, late ? budget() / 2 : budget(), workspace);
  }

  /** Sends the instructions of the subfolders that hold `paths`, and the rules that match them, each once. */
  async function noteFolders(paths: string[], context: Context): Promise<void> {
    const { projectRoot, cwd } = places;
    const folders = paths
      .filter((path) => use.project && isInside(projectRoot, dirname(path)))
      .filter((path) => !path.includes("/node_modules/"))
      .flatMap((path) => projectFolders({ cwd: dirname(path), projectRoot }));
    const subfolders = [...new Set(folders)].filter((folder) => !isInside(folder, cwd));
    const below = await Promise.all(subfolders.map((folder) => sourcesIn(folder, use, workspace)));
    const sources = [...atStart.filter(({ patterns }) => patterns), ...below.flat()].filter(
      ({ patterns }) => patterns?.some((pattern) => paths.some((path) => covers(pattern, path))) ?? true,
    );
    if (sources.length === 0) return;
    const known = new Set([...paths, ...sentFiles(context).map(({ path }) => path)]);
    const fresh = sources.filter(({ path }) => !known.has(realPath(path)));
    // Calls may overlap, so the files are claimed before they are read.
    for (const { path } of fresh) {
      context.record("instructions", { path: realPath(path), hash: "", late: true });
    }
    const text = await unsent(fresh, true, context);
    if (text) context.note(`Follow these instructions too, for files in their folders or paths.\n${text}`);
  }

  return {
    name: "instructions",

    inventory() {
      const allowed = unconditional().filter(({ path, isUsers }) => isUsers || policy.canRead(realPath(path)));
      const names = allowed.map(({ path }) => displayPath(places.cwd, realPath(path)));
      return { instructionFiles: [...new Set(names)] };
    },

    async onSessionStart(source, context) {
      if (source === "compact") return;
      const late = source === "resume" || source === "fork";
      atStart = await startSources(use, workspace);
      const text = await unsent(unconditional(), late, context);
      if (!text) return;
      const intro = late ? "These instructions are new or have changed." : "Follow these instructions; later ones win.";
      return `${intro}\n${text}`;
    },

    // A file that is attached to the prompt has been read too.
    onPrompt(_prompt, context) {
      const paths = fileViews(context).map(({ path }) => path);
      return noteFolders(paths, forNextPrompt(context));
    },

    async afterTool(call, result, context) {
      const paths = call.access.flatMap((access) => ("path" in access ? [access.path] : []));
      if (!result.isError) await noteFolders(paths, context);
    },

    async onCompact(_event, context) {
      const late = sentFiles(context).flatMap((sent) => (sent.late && sent.hash ? sent.path : []));
      if (late.length === 0) return;
      // What may be loaded is decided again, since the log and the files can both have changed.
      const usersOwn = atStart.filter(({ isUsers }) => isUsers);
      const sources = [...usersOwn, ...late.map((path) => ({ path, isUsers: false }))];
      const files = (await loadInstructions(sources, workspace)).filter(({ path }) => late.includes(path));
      return renderInstructions(files, budget() / 2, workspace);
    },
  };
}

function sentFiles(context: Context): Sent[] {
  return context.records("instructions").flatMap((data) => sentSchema.safeParse(data).data ?? []);
}

function hashOf({ text }: InstructionFile): string {
  return fingerprint(Buffer.from(text));
}
