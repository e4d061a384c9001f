// From a run's options to its configuration: reads the settings files, merges them, and applies the restrictions.
import { type ClaudeCode, readClaudeCode } from "../config/claude-code/read.js";
import { applyRestrictions } from "../config/claude-code/restrictions.js";
import { buildConfig, type Config } from "../config/config.js";
import { IgnoredList } from "../config/ignored.js";
import { type MergedSettings, mergeLayers, readOwnSettings } from "../config/layers.js";
import type { LoadContext, RunOptions } from "../config/options.js";
import { createTrust, type TrustOptions } from "../config/trust.js";
import { findPlaces } from "../files/places.js";

/** Rejects with a `UserError` when a settings file cannot be used. `ask` puts questions of trust to a person. */
export async function resolveConfig(
  options: RunOptions,
  { ask, warn }: Pick<TrustOptions, "ask" | "warn">,
): Promise<Config> {
  const places = findPlaces(options.cwd, options.env ?? process.env);
  places.projectRoot = options.projectRoot ?? places.projectRoot;
  const trust = createTrust({ places, names: options.names, trustAll: options.trust ?? false, ask, warn });
  const ignoredList = new IgnoredList(places, warn);
  const context = { options, places, trust, warn, ignored: ignoredList.add };
  const { settings, claude } = await loadSettings(context);
  const config = await buildConfig(settings, claude, { ...context, ignoredList });
  await applyRestrictions(config, claude, options);
  return config;
}

/** All files are read before any is merged, so that a broken file is reported before any question of trust. */
export async function loadSettings(context: LoadContext): Promise<{ settings: MergedSettings; claude: ClaudeCode }> {
  const claude = await readClaudeCode(await readOwnSettings(context), context);
  return { settings: await mergeLayers(claude.layers, claude.env, context), claude };
}
