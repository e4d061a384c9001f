// /model: shows the model and what its endpoint offers, or switches to another.
import { parseArgs } from "node:util";
import type { Agent } from "../../agent/agent.js";
import type { LoadedCommand } from "../../agent/extension.js";
import { readyModel } from "../../agent/ready-model.js";
import { attempt, UserError } from "../../base/errors.js";
import { saveDefaultModel } from "../../config/user-files.js";
import { listModels, someNames } from "../../model/discovery.js";
import { aliasNames } from "../../model/models.js";
import { PROVIDERS } from "../../model/providers.js";
import { APIS, type AskedModel, type Model } from "../../model/types.js";

const USAGE = `/model [NAME] [--provider NAME] [--api ${APIS.join("|")}] [--base-url URL] [--save]`;
const MAX_LISTED = 60;

export function modelCommand(agent: Agent): LoadedCommand {
  return {
    name: "model",
    aliases: ["models"],
    atOnce: "without arguments",
    argumentHint: "[NAME]",
    description: "list the models, or switch; also --provider, --base-url, --api, --save",
    async run(args, { signal }) {
      if (!args.trim()) return describeChoices(agent, signal);
      const { save, ...request } = parseRequest(args);
      const model = agent.findModel(request);
      await readyModel(agent, signal, model);
      agent.setModel(model);
      if (!save) return describe(model);
      // An alias is saved as it was typed, so that it follows later releases.
      await saveDefaultModel(agent.workspace, model, request.name || model.name);
      return `${describe(model)} · saved as your default`;
    },
  };
}

function parseRequest(args: string): AskedModel & { save?: boolean } {
  const text = { type: "string" } as const;
  const options = { provider: text, api: text, "base-url": text, model: text, save: { type: "boolean" } } as const;
  const parsed = attempt(() => parseArgs({ args: args.trim().split(/\s+/), options, allowPositionals: true }));
  const api = APIS.find((name) => name === parsed?.values.api);
  if (!parsed || api !== parsed.values.api) throw new UserError(`Write it as ${USAGE}.`);
  const { model, provider, "base-url": baseUrl, save } = parsed.values;
  // A name in the settings may hold spaces.
  return { name: model ?? parsed.positionals.join(" "), provider, api, baseUrl, save };
}

function describe({ name, official, baseUrl, api }: Model): string {
  return `model: ${name}${official ? "" : ` at ${baseUrl}`}${api === "messages" ? "" : ` (${api})`}`;
}

async function describeChoices(agent: Agent, signal: AbortSignal): Promise<string> {
  const { model } = agent;
  const { offered, problem } = await listModels(model, agent.workspace.env, signal);
  const names = [...agent.settings.namedModels, ...(model.api === "messages" ? aliasNames() : [])];
  return [
    describe(model),
    problem
      ? `The endpoint gave no list of models: ${problem}.`
      : `The endpoint offers ${someNames(offered, MAX_LISTED)}`,
    `/model NAME switches: ${[...names, names.length > 0 ? "or any id" : "any id"].join(", ")}`,
    `/model NAME --provider P changes the endpoint too: ${Object.keys(PROVIDERS).join(", ")}`,
    "--save also makes it your default.",
  ].join("\n");
}
