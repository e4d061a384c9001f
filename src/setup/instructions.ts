// When instruction files reach the model: at the start, when they have changed by a resume, and for a subfolder
// when a file there is first touched.
import { dirname } from "node:path";
import * as z from "zod";
import type { Context } from "../agent/context.js";
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import { fingerprint } from "../workspace/fingerprint.js";
import { displayPath, isInside, realPath } from "../workspace/paths.js";
import { projectFolders } from "../workspace/places.js";
import {
  type InstructionFile,
  loadInstructions,
  renderInstructions,
  type Source,
  sourcesIn,
  usersSource,
} from "./instruction-files.js";

const MAX_CHARACTERS = 100_000;

/** `late` is set for a file that came after the first message, so a summary would lose it. */
type Sent = { path: string; hash: string; late: boolean };

export function createInstructions(
  services: Services,
  use: { project: boolean; user: boolean },
): Extension & { files(): string[] } {
  const { places, policy } = services;
  const startSources = (): Source[] => [
    ...(use.user ? usersSource(services) : []),
    ...(use.project ? sourcesIn(projectFolders(places)) : []),
  ];
  // Half as many characters as the window has tokens fill about an eighth of it.
  const budget = (): number => Math.min(MAX_CHARACTERS, Math.floor(services.model.contextWindow / 2));

  /** The files among `sources` and their imports that the model does not have in this form. */
  async function unsent(sources: Source[], late: boolean, context: Context): Promise<string> {
    if (sources.length === 0) return "";
    const sent = new Map(sentFiles(context).map(({ path, hash }) => [path, hash]));
    const files = (await loadInstructions(sources, services)).filter((file) => sent.get(file.path) !== hashOf(file));
    for (const file of files)
      context.record("instructions", { path: file.path, hash: hashOf(file), late } satisfies Sent);
    return renderInstructions(files, late ? budget() / 2 : budget(), services);
  }

  return {
    name: "instructions",

    files() {
      const allowed = startSources().filter(({ path, isUsers }) => isUsers || policy.canRead(realPath(path)));
      return [...new Set(allowed.map(({ path }) => displayPath(places.cwd, realPath(path))))];
    },

    async onSessionStart(source, context) {
      if (source === "compact") return;
      const late = source === "resume" || source === "fork";
      const text = await unsent(startSources(), late, context);
      if (!text) return;
      return `${late ? "These instructions are new or have changed." : "Follow these instructions; later ones win."}\n${text}`;
    },

    async afterTool(call, result, context) {
      const access = call.access[0];
      if (!use.project || result.isError || !access || !("path" in access)) return;
      if (!isInside(places.projectRoot, dirname(access.path)) || access.path.includes("/node_modules/")) return;
      const folders = projectFolders({ cwd: dirname(access.path), projectRoot: places.projectRoot });
      const sources = sourcesIn(folders.filter((folder) => !isInside(folder, places.cwd)));
      if (sources.length === 0) return;
      const sent = new Set(sentFiles(context).map(({ path }) => path));
      const fresh = sources.filter(({ path }) => !sent.has(realPath(path)) && realPath(path) !== access.path);
      // Calls may overlap, so the files are claimed before the first wait.
      for (const { path } of fresh)
        context.record("instructions", { path: realPath(path), hash: "", late: true } satisfies Sent);
      const text = await unsent(fresh, true, context);
      if (text) context.note(`Follow these instructions too, for files in their folders.\n${text}`);
    },

    async onCompact(_event, context) {
      const late = sentFiles(context).filter((sent) => sent.late && sent.hash);
      if (late.length === 0) return;
      // What may be loaded is decided again, since the log and the files can both have changed.
      const usersOwn = await loadInstructions(use.user ? usersSource(services) : [], services);
      const sources = late.map(({ path }) => ({ path, isUsers: usersOwn.some((file) => file.path === path) }));
      return renderInstructions(await loadInstructions(sources, services), budget() / 2, services) || undefined;
    },
  };
}

function sentFiles(context: Context): Sent[] {
  const records = context.records("instructions");
  if (records.length === 0) return [];
  const schema = z.object({ path: z.string(), hash: z.string(), late: z.boolean() });
  return records.flatMap((data) => schema.safeParse(data).data ?? []);
}

function hashOf({ text }: InstructionFile): string {
  return fingerprint(Buffer.from(text));
}
