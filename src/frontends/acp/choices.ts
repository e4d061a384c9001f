// The menus that an editor shows beside a conversation: the mode, the model and the effort.
import type * as acp from "@agentclientprotocol/sdk";
import type { Agent } from "../../agent/agent.js";
import { readyModel } from "../../agent/ready-model.js";
import { resolveConfig } from "../../app/resolve-config.js";
import { UserError } from "../../base/errors.js";
import type { RunOptions } from "../../config/options.js";
import { listModels } from "../../model/discovery.js";
import { aliasNames, modelNames } from "../../model/models.js";
import { EFFORTS } from "../../model/types.js";
import { MODE_SUMMARIES, parseMode } from "../../policy/modes.js";
import { PERMISSION_MODES } from "../../policy/types.js";

const MODELS_OWN_EFFORT = "default";

export interface Choices {
  /** The protocol's older form of the mode menu, which some editors still read in place of `configOptions`. */
  modes: acp.SessionModeState;
  configOptions: acp.SessionConfigOption[];
}

/** Where only an endpoint is named, its first model opens the conversation, as the user has a menu to change it in. */
export async function withFirstModel(options: RunOptions, signal: AbortSignal): Promise<RunOptions> {
  if (options.model || options.resume || !(options.provider || options.api)) return options;
  const { agent, env } = await resolveConfig(options, { warn: () => {} });
  const model = agent.chooseModel();
  if (!model.nameAssumed || (model.needsKey && !model.key)) return options;
  const { offered } = await listModels(model, env, signal);
  return { ...options, model: offered[0]?.id };
}

/** The user's named models, then the Claudes that minicoder knows, or else what the endpoint lists. */
export async function offeredModels({ model, settings, workspace }: Agent, signal: AbortSignal): Promise<string[]> {
  const claudes = modelNames().filter((name) => !aliasNames().includes(name));
  if (model.claude && model.api === "messages") return [...settings.namedModels, ...claudes];
  const { offered } = await listModels(model, workspace.env, signal);
  return [...settings.namedModels, ...offered.map(({ id }) => id)];
}

export function describeChoices({ model, settings, workspace: { policy } }: Agent, models: string[]): Choices {
  const modes = PERMISSION_MODES.map((id) => ({ id, name: id, description: MODE_SUMMARIES[id] }));
  const modeOptions = modes.map(({ id, name, description }) => ({ value: id, name, description }));
  const modelOptions = [...new Set([...models, model.name])].map((value) => ({ value, name: value }));
  const effortOptions = [MODELS_OWN_EFFORT, ...EFFORTS].map((value) => ({ value, name: value }));
  const effort = settings.effort ?? MODELS_OWN_EFFORT;
  const menus = [
    { id: "mode", name: "Mode", category: "mode", currentValue: policy.mode, options: modeOptions },
    { id: "model", name: "Model", category: "model", currentValue: model.name, options: modelOptions },
    { id: "effort", name: "Effort", category: "thought_level", currentValue: effort, options: effortOptions },
  ];
  return {
    modes: { currentModeId: policy.mode, availableModes: modes },
    configOptions: menus.map((menu) => ({ type: "select", ...menu })),
  };
}

export async function applyChoice(agent: Agent, option: string, value: string, signal: AbortSignal): Promise<void> {
  if (option === "mode") {
    agent.workspace.policy.setMode(parseMode(value));
  } else if (option === "model") {
    const model = agent.findModel({ name: value });
    await readyModel(agent, signal, model);
    agent.setModel(model);
  } else if (option === "effort") {
    const effort = EFFORTS.find((level) => level === value);
    if (!effort && value !== MODELS_OWN_EFFORT) throw new UserError(`The effort is one of ${EFFORTS.join(", ")}.`);
    agent.settings.effort = effort;
  } else throw new UserError(`There is no option "${option}". The options are mode, model and effort.`);
}
