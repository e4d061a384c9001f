// What refusals have shown that a model at an endpoint needs. It is kept in a file, so that later runs start with it.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { attempt } from "../base/errors.js";
import { withCommas } from "../base/text.js";
import { smallText, statsOf } from "../files/disk.js";
import { folderKey } from "../files/places.js";
import { lowerWindow } from "./limits.js";
import type { Adjustments, Model } from "./types.js";

/** Endpoints and plans change, so the experiment is repeated after this time. */
const MAX_AGE_MS = 30 * 24 * 60 * 60 * 1000;

const tokens = z.int().positive().optional();
const flag = z.boolean().optional();
const stored: z.ZodType<Adjustments> = z.object({
  contextWindow: tokens,
  maxTokens: tokens,
  otherCapName: flag,
  refusedEfforts: z.array(z.string()).optional(),
  noThinking: flag,
  noRequiredCall: flag,
  noImages: flag,
  alternateRoles: flag,
});

/** The limits are part of the file's name, so new ones in the settings or at the server start afresh. */
export function loadAdjustments(model: Model, home: string): void {
  const key = folderKey(`${model.baseUrl} ${model.api} ${model.contextWindow} ${model.maxTokensLimit}/${model.id}`);
  const path = join(home, "refusals", `${key}.json`);
  model.adjustmentsFile = path;
  if (Date.now() - (statsOf(path)?.mtimeMs ?? 0) > MAX_AGE_MS) return;
  model.adjustments = stored.safeParse(attempt(() => JSON.parse(smallText(path)))).data;
  lowerWindow(model, model.adjustments?.contextWindow);
}

/** A file that cannot be written only costs a later run the same experiment. */
export function keepAdjustments(model: Model, proven: Adjustments): void {
  const added = stored.parse(proven);
  const path = model.adjustmentsFile;
  if (Object.keys(added).length === 0 || !path) return;
  model.adjustments = { ...model.adjustments, ...added };
  lowerWindow(model, added.contextWindow);
  attempt(() => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, JSON.stringify(model.adjustments));
  });
}

/** Each phrase follows "with". */
export function describeAdjustments(made: Adjustments = {}): string[] {
  return [
    made.contextWindow && `a window of ${withCommas(made.contextWindow)} tokens`,
    made.maxTokens && `a cap of ${withCommas(made.maxTokens)} tokens on a reply`,
    made.otherCapName && "the cap's other name",
    made.refusedEfforts && (made.refusedEfforts.includes("high") ? "no effort" : "the effort high"),
    made.noThinking && "no request for thinking",
    made.noRequiredCall && "no required call",
    made.noImages && "no images",
    made.alternateRoles && "alternating roles",
  ].filter((phrase) => typeof phrase === "string");
}
