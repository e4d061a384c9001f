// --json-schema: the model gives its answer by calling a tool whose input is the schema.
import type { JsonSchemaValidator } from "@modelcontextprotocol/server";
import * as z from "zod";
import type { TurnResult } from "../../agent/events.js";
import type { Extension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import { messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import type { Outcome } from "./output.js";

const MAX_ATTEMPTS = 5;

export interface StructuredOutput extends Extension {
  /** Adds the structured answer to the turn's result, or makes the result a failure if there is no answer. */
  conclude(result: TurnResult): Outcome;
}

export async function structuredOutput(source: string | JsonObject): Promise<StructuredOutput> {
  const { schema, validate } = await compile(source);
  let answer: JsonObject | undefined;
  let attempts = 0;
  let fault = "";

  const tool = defineTool({
    name: "StructuredOutput",
    description: "Give your final answer. Call it once, when the task is finished; it ends your turn.",
    input: z.looseObject({}),
    jsonSchema: { type: "object", ...schema },
    mainAgentOnly: true,
    run(input) {
      const verdict = validate(input);
      if (verdict.valid) {
        answer = input;
        return { text: "Answer recorded.", endsTurn: true };
      }
      fault = verdict.errorMessage;
      const endsTurn = ++attempts >= MAX_ATTEMPTS;
      return { text: `That does not fit the schema: ${fault}`, isError: true, endsTurn };
    },
  });

  return {
    name: "structured-output",
    tools: [tool],
    onStop(_event, context) {
      if (answer || context.subagent || ++attempts >= MAX_ATTEMPTS) return undefined;
      return { resume: "Give your final answer by calling the StructuredOutput tool." };
    },
    conclude(result: TurnResult): Outcome {
      const given = answer;
      const cause = fault || "the model never called StructuredOutput";
      answer = undefined;
      attempts = 0;
      fault = "";
      if (result.stop !== "done" || result.steps === 0) return result;
      if (given) return { ...result, text: JSON.stringify(given), structuredOutput: given };
      const error = `No answer fitted --json-schema in ${MAX_ATTEMPTS} attempts: ${cause}. Try a simpler schema.`;
      return { ...result, stop: "error", error, schemaUnmet: true };
    },
  };
}

/** The MCP package carries Ajv, which checks every keyword; zod's converter would let some pass unchecked. */
async function compile(source: unknown): Promise<{ schema: JsonObject; validate: JsonSchemaValidator<unknown> }> {
  const { AjvJsonSchemaValidator } = await import("@modelcontextprotocol/server/validators/ajv");
  try {
    const shape = z.looseObject({ type: z.literal("object").optional() });
    const parsed = shape.safeParse(typeof source === "string" ? JSON.parse(source) : source);
    if (!parsed.success) throw new Error("its top level must describe an object");
    return { schema: parsed.data, validate: new AjvJsonSchemaValidator().getValidator(parsed.data) };
  } catch (error) {
    throw new UserError(`Cannot use --json-schema: ${messageOf(error)}. Pass JSON such as {"type":"object",...}.`);
  }
}
