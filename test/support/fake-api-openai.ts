// What the fake API's Chat and Responses formats share.
import { createHash, randomUUID } from "node:crypto";
import { demand, isObject, measureImage, Rejection } from "./fake-api-rules.js";

export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/** Signatures that only this server can make, and that hold only for the model and the text that they were made for. */
export function createSeals() {
  let secret = randomUUID();
  return {
    of: (model, text) => createHash("sha1").update([secret, model, text].join("\0")).digest("base64"),
    forget() {
      secret = randomUUID();
    },
  };
}

export function checkModel(model, { models }) {
  demand(typeof model === "string" && model !== "", "you must provide a model parameter");
  if (models && !models.includes(model)) {
    throw new Rejection(
      `The model \`${model}\` does not exist or you do not have access to it.`,
      404,
      "model_not_found",
    );
  }
}

export function checkFunctions(functions, toolChoice) {
  demand(!toolChoice || functions.length > 0, "'tool_choice' is only allowed when 'tools' are specified.");
  demand([undefined, "none", "auto", "required"].includes(toolChoice), "Invalid value for 'tool_choice'.");
  for (const { name, parameters } of functions) {
    demand(/^[\w-]{1,64}$/.test(name ?? ""), "Invalid 'tools[].name': string does not match pattern.");
    const invalid = `Invalid schema for function '${name}'`;
    const isUnion = ["oneOf", "anyOf", "allOf", "enum", "not"].some((key) => key in (parameters ?? {}));
    demand(parameters?.type === "object" && !isUnion, `${invalid}: schema must have type 'object' and no union.`);
    demand(isObject(parameters.properties), `${invalid}: object schema missing properties.`);
    JSON.stringify(parameters, (_, part) => {
      demand(part?.type !== "array" || part.items, `${invalid}: array schema missing items.`);
      return part;
    });
  }
}

export function checkArguments(json, path) {
  demand(typeof json === "string" && json.startsWith("{"), `${path}arguments: expected a JSON object in a string`);
}

export function imageBlock(url) {
  const [, media_type, data] = /^data:([\w/]+);base64,(.+)$/s.exec(url ?? "") ?? [];
  return { type: "image", source: { type: "base64", media_type, data } };
}

export function checkImage(url, path) {
  const { source } = imageBlock(url);
  demand(source.data, `${path}: Invalid image URL. Expected a base64-encoded data URL.`, "invalid_image_url");
  measureImage(source, path);
}

export const textBlock = (text) => ({ type: "text", text });

export function resultBlock(id, content) {
  const first = typeof content === "string" ? content : content[0].text;
  const isError = first.startsWith("Error: ");
  const plain = isError && typeof content === "string" ? content.slice("Error: ".length) : content;
  return { type: "tool_result", tool_use_id: id, content: plain, is_error: isError };
}

/** A body in the shape of Messages, from `[role, blocks]` pairs. Neighbours of one role become one message. */
export function messagesBody({ model, stream, tool_choice }, { maxTokens, functions, turns }) {
  const messages = [];
  const system = [];
  for (const [role, blocks] of turns) {
    if (role === "system" || role === "developer") system.push(...blocks);
    else if (messages.at(-1)?.role === role) messages.at(-1).content.push(...blocks);
    else messages.push({ role, content: [...blocks] });
  }
  const tools = functions?.map(({ name, description, parameters }) => ({
    name,
    description,
    input_schema: parameters,
  }));
  return {
    model,
    max_tokens: maxTokens,
    stream,
    ...(tool_choice === "required" && { tool_choice: { type: "any" } }),
    ...(tools && { tools }),
    ...(system.length > 0 && { system }),
    messages,
  };
}

/** OpenAI counts the cached tokens as part of the input. */
export function usageOf({ usage: { input = 0, cacheRead = 0, cacheWrite = 0, output } }) {
  const details = { cached_tokens: cacheRead, cache_write_tokens: cacheWrite };
  return { input: input + cacheRead + cacheWrite, details, output };
}
