// What the real API refuses, in its own words where they are known. It shares no code with src/ on purpose.

export class Rejection extends Error {
  constructor(message, status = 400, errorCode = undefined) {
    super(message);
    Object.assign(this, { status, errorCode });
  }
}

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const MODERN = { window: 1e6, maxTokens: 128_000, thinking: ["adaptive"], efforts: EFFORTS, minCached: 512 };
const SWITCHABLE = { ...MODERN, thinking: ["adaptive", "disabled"], forcedTools: true };
const BUDGETED = { ...SWITCHABLE, window: 200_000, maxTokens: 64_000, thinking: ["enabled", "disabled"] };
const FOUR_SIX = { ...SWITCHABLE, thinking: ["adaptive", "enabled", "disabled"], efforts: EFFORTS.toSpliced(3, 1) };
const MODELS = [
  [/^claude-((opus|sonnet)-5-[56]|(fable|mythos)-5(-[12])?)$/, MODERN],
  [/^claude-(haiku-5-5|opus-5)$/, SWITCHABLE],
  [/^claude-(sonnet-5|opus-4-8)$/, { ...SWITCHABLE, minCached: 1024 }],
  [/^claude-opus-4-7$/, { ...SWITCHABLE, minCached: 2048 }],
  [/^claude-opus-4-6$/, { ...FOUR_SIX, minCached: 4096 }],
  [/^claude-sonnet-4-6$/, { ...FOUR_SIX, minCached: 1024 }],
  [/^claude-haiku-4-5(-20251001)?$/, { ...BUDGETED, efforts: [], minCached: 4096 }],
  [/^claude-opus-4-5(-20251101)?$/, { ...BUDGETED, efforts: EFFORTS.slice(0, 3), minCached: 4096 }],
];
const BODY_FIELDS =
  "model max_tokens messages system tools tool_choice stream thinking output_config metadata stop_sequences cache_control";
const BLOCK_FIELDS = {
  text: "text citations cache_control",
  image: "source cache_control",
  tool_use: "id name input caller cache_control",
  tool_result: "tool_use_id content is_error cache_control",
  thinking: "thinking signature",
  redacted_thinking: "data",
  server_tool_use: "id name input caller cache_control",
  web_search_tool_result: "tool_use_id content caller cache_control",
};
const USER_BLOCKS = ["text", "image", "tool_result"];
const IMAGE_MAGIC = { png: "\x89PNG", jpeg: "\xff\xd8\xff", gif: "GIF8", webp: "RIFF" };

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
export const isThinking = (block) => block.type === "thinking" || block.type === "redacted_thinking";
export const blocksOf = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content);
export const modelRules = (name) => MODELS.find(([pattern]) => pattern.test(name))?.[1] ?? { ...FOUR_SIX, other: true };

export function demand(condition, message, errorCode) {
  if (!condition) throw new Rejection(message, 400, errorCode);
}

export function onlyFields(value, fields, path) {
  for (const key in value) {
    if (!` ${fields} `.includes(` ${key} `)) throw new Rejection(`${path}${key}: Extra inputs are not permitted`);
  }
}

/** The parsed body, or a `Rejection`. */
export function checkRequest(text, headers, options) {
  demand(headers["anthropic-version"], "anthropic-version: header is required");
  const body = parseBody(text);
  onlyFields(body, BODY_FIELDS, "");
  checkParams(body, options);
  if (options.foreign) {
    for (const field of ["thinking", "output_config"]) demand(!body[field], `unknown field \`${field}\``);
    demand(!headers["anthropic-beta"], "unknown header `anthropic-beta`");
  }
  const found = { markers: body.cache_control ? [body.cache_control] : [], images: [] };
  checkTools(body.tools ?? [], found);
  for (const [index, block] of blocksOf(body.system || []).entries()) {
    demand(block.type === "text", `system.${index}.type: Input should be 'text'`);
    checkBlock(block, `system.${index}`, found);
  }
  checkMessages(body.messages, found);
  for (const { content } of options.vendor === "deepseek" ? body.messages : []) {
    const has = (type) => blocksOf(content).some((block) => block.type === type);
    const message = "The `content[].thinking` in the thinking mode must be passed back to the API.";
    demand(has("thinking") || !has("tool_use"), message);
  }
  checkMarkers(found.markers);
  checkImageSizes(found.images);
  return body;
}

export function parseBody(text) {
  // JSON.stringify escapes a surrogate only when it is alone.
  const lone = /\\ud[89a-f]/i.test(text) && !JSON.stringify(JSON.parse(text), keepWellFormed);
  demand(!lone, "The request body is not valid JSON");
  return JSON.parse(text);
}

function keepWellFormed(key, value) {
  const whole = key.isWellFormed() && (typeof value !== "string" || value.isWellFormed());
  demand(whole, "The request body is not valid JSON: no low surrogate in string: line 1 column 1 (char 0)");
  return value;
}

function checkParams({ model, max_tokens, thinking, output_config, tool_choice }, { models, foreign }) {
  demand(typeof model === "string" && model !== "", "model: Field required");
  const rules = modelRules(model);
  const served = models ? models.includes(model) : foreign || !rules.other || !model.startsWith("claude-");
  if (!served) throw new Rejection(`model: ${model}`, 404);
  demand(Number.isInteger(max_tokens) && max_tokens >= 1, "max_tokens: Input should be an integer of at least 1");
  demand(
    max_tokens <= rules.maxTokens,
    `max_tokens: ${max_tokens} > ${rules.maxTokens}, which is the maximum allowed number of output tokens for ${model}`,
  );
  if (thinking) {
    onlyFields(thinking, "type display budget_tokens", "thinking.");
    demand(rules.thinking.includes(thinking.type), `"thinking.type.${thinking.type}" is not supported for this model.`);
    const fits = thinking.budget_tokens >= 1024 && thinking.budget_tokens < max_tokens;
    demand(fits === (thinking.type === "enabled"), "thinking.budget_tokens: must be from 1024 to below `max_tokens`");
  }
  const effort = output_config?.effort;
  demand(!effort || rules.efforts.includes(effort), `This model does not support effort level '${effort}'.`);
  demand(
    rules.forcedTools || !["tool", "any"].includes(tool_choice?.type),
    'tool_choice: type "tool" and "any" are not supported for this model.',
  );
}

function checkTools(tools, found) {
  demand(new Set(tools.map(({ name }) => name)).size === tools.length, "tools: Tool names must be unique.");
  for (const [index, tool] of tools.entries()) {
    const path = `tools.${index}.custom.`;
    demand(/^[\w-]{1,64}$/.test(tool.name ?? ""), `${path}name: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'`);
    if (tool.cache_control) found.markers.push(tool.cache_control);
    if (/^web_(search|fetch)_\d{8}$/.test(tool.type)) continue;
    onlyFields(tool, "type name description input_schema cache_control strict eager_input_streaming", path);
    const schema = tool.input_schema;
    demand(
      !(schema?.oneOf || schema?.allOf || schema?.anyOf),
      `${path}input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`,
    );
    demand(schema?.type === "object", `${path}input_schema.type: Input should be 'object'`);
    demand(
      isObject(schema.properties ?? {}) && Array.isArray(schema.required ?? []),
      `${path}input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12`,
    );
    demand(
      Object.keys(schema.properties ?? {}).every((key) => /^[\w.-]{1,64}$/.test(key)),
      `${path}input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'`,
    );
    demand(
      !tool.strict || !/"(m(in|ax)(imum|Length)|nullable)":|"additionalProperties":[^f]/.test(JSON.stringify(schema)),
      `${path}input_schema: the schema uses keywords that strict tools do not support`,
    );
  }
}

/** Neighbouring messages of one role count as one. */
function turnsOf(messages, found) {
  const turns = [];
  for (const [at, message] of messages.entries()) {
    const { role } = message;
    const path = `messages.${at}`;
    onlyFields(message, "role content", `${path}.`);
    demand(role === "user" || role === "assistant", `${path}.role: Input should be 'user' or 'assistant'`);
    demand(message.content?.length > 0, `${path}: ${role} messages must have non-empty content`);
    const blocks = blocksOf(message.content);
    for (const [index, block] of blocks.entries()) {
      const allowed = block.type === "text" || USER_BLOCKS.includes(block.type) === (role === "user");
      demand(allowed, `${path}.content.${index}: \`${block.type}\` blocks cannot be in \`${role}\` messages`);
      checkBlock(block, `${path}.content.${index}`, found);
    }
    demand(!isThinking(blocks.at(-1)), `${path}: The final block in an assistant message cannot be \`thinking\`.`);
    if (turns.at(-1)?.role === role) turns.at(-1).blocks.push(...blocks);
    else turns.push({ role, path, blocks: [...blocks] });
  }
  return turns;
}

function checkMessages(messages, found) {
  demand(Array.isArray(messages) && messages.length > 0, "messages: at least one message is required");
  const turns = turnsOf(messages, found);
  demand(turns[0].role === "user", 'messages: first message must use the "user" role');
  const ids = new Set();
  let open = new Set();
  for (const { path, blocks } of [...turns, { path: `messages.${messages.length}`, blocks: [] }]) {
    const called = open;
    const unanswered = new Set(called);
    open = new Set();
    let leading = true;
    for (const { type, id, tool_use_id: answered } of blocks) {
      leading &&= type === "tool_result";
      if (type === "tool_use") {
        demand(!ids.has(id), `${path}: \`tool_use\` ids must be unique`);
        ids.add(id);
        open.add(id);
      } else if (type === "tool_result" && !called.has(answered)) {
        throw new Rejection(
          `${path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${answered}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`,
        );
      } else if (type === "tool_result") {
        demand(unanswered.has(answered), `${path}: each tool_use must have a single result`);
        if (leading) unanswered.delete(answered);
      }
    }
    if (unanswered.size === 0) continue;
    throw new Rejection(
      `${path}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...unanswered].join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
    );
  }
  const last = turns.at(-1);
  demand(
    last.role === "user" || last.blocks.some(({ type }) => type === "server_tool_use"),
    "This model does not support assistant message prefill. The conversation must end with a user message.",
  );
}

function checkBlock(block, path, found) {
  demand(Object.hasOwn(BLOCK_FIELDS, block.type), `${path}: Input tag '${block.type}' does not match any expected tag`);
  onlyFields(block, `type ${BLOCK_FIELDS[block.type]}`, `${path}.`);
  if (block.cache_control) found.markers.push(block.cache_control);
  if (block.type === "text") {
    demand(block.text, `${path}: text content blocks must be non-empty`);
    demand(/\S/.test(block.text), `${path}: text content blocks must contain non-whitespace text`);
  } else if (block.type === "tool_use") {
    demand(/^[\w-]+$/.test(block.id ?? ""), `${path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`);
    demand(block.name?.length > 0 && block.name.length <= 200, `${path}.tool_use.name: must have 1 to 200 characters`);
    demand(isObject(block.input), `${path}.tool_use.input: Input should be a valid dictionary`);
  } else if (block.type === "image") {
    found.images.push({ path, ...measureImage(block.source, path) });
  } else if (block.type === "tool_result") {
    const parts = blocksOf(block.content || []);
    demand(parts.length > 0 || !block.is_error, `${path}: content cannot be empty if \`is_error\` is true`);
    for (const [index, part] of parts.entries()) {
      const allowed = part.type === "text" || (part.type === "image" && !block.is_error);
      demand(allowed, `${path}: all content must be type \`text\` if \`is_error\` is true`);
      demand(!part.cache_control, `${path}: cache_control may not be specified within \`tool_result.content\``);
      checkBlock(part, `${path}.content.${index}`, found);
    }
  }
}

function checkMarkers(markers) {
  demand(markers.length <= 4, `A maximum of 4 blocks with cache_control may be provided. Found ${markers.length}.`);
  for (const [index, { type, ttl }] of markers.entries()) {
    demand(type === "ephemeral", "cache_control.type: Input should be 'ephemeral'");
    demand(
      ttl !== "1h" || markers.slice(0, index).every((earlier) => earlier.ttl === "1h"),
      "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    );
  }
}

export function measureImage({ media_type, data }, path) {
  const kind = media_type?.replace("image/", "");
  demand(Object.hasOwn(IMAGE_MAGIC, kind), `${path}.image.source.base64.media_type: Input should be a supported type`);
  demand(data.length <= 10 * 1024 * 1024, `${path}.image.source.base64: image exceeds 10 MB maximum`);
  const bytes = Buffer.from(data.slice(0, 1 << 18), "base64");
  const actual = Object.keys(IMAGE_MAGIC).find((name) => bytes.toString("latin1", 0, 4).startsWith(IMAGE_MAGIC[name]));
  demand(actual && bytes.length >= 24, `${path}: Could not process image`, "media_processing_failed");
  demand(actual === kind, `${path}: The image was specified using the ${media_type} media type, but it is ${actual}`);
  if (kind === "png") return { side: Math.max(bytes.readUInt32BE(16), bytes.readUInt32BE(20)) };
  if (kind === "gif") return { side: Math.max(bytes.readUInt16LE(6), bytes.readUInt16LE(8)) };
  for (let at = 2; kind === "jpeg" && at + 9 <= bytes.length; at += 2 + bytes.readUInt16BE(at + 2)) {
    const isFrame = bytes[at + 1] >= 0xc0 && bytes[at + 1] <= 0xc2;
    if (isFrame) return { side: Math.max(bytes.readUInt16BE(at + 5), bytes.readUInt16BE(at + 7)) };
  }
  return { side: 0 };
}

function checkImageSizes(images) {
  demand(images.length <= 600, `too many images: ${images.length} > 600`);
  const limit = images.length > 20 ? 2000 : 8000;
  for (const { path, side } of images) {
    const message = `${path}: At least one of the image dimensions exceed max allowed size: ${limit} pixels`;
    demand(side <= limit, message, "image_dimensions_too_large");
  }
}
