import * as z from "zod";
import type { ToolContext } from "../../agent/context.js";
import type { Extension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";

const NAME = "AskUserQuestion";

const question = z.object({
  question: z.string().min(1),
  header: z.string().default("").describe("A word or two"),
  options: z
    .array(z.object({ label: z.string().min(1), description: z.string().default("") }))
    .max(9)
    .default([]),
  multiSelect: z.boolean().default(false),
});
const asked = z.object({ questions: z.array(question).min(1).max(4) });
const answered = asked.extend({
  answers: z.record(z.string(), z.union([z.string(), z.array(z.string())])).optional(),
});

/** An Agent SDK host answers by approving the call with `answers` added. Any other is asked directly. */
export function createQuestions({ answersInApproval }: { answersInApproval?: boolean }): Extension {
  const { $schema: _, ...jsonSchema } = z.toJSONSchema(asked, { io: "input" });
  const ask = (each: z.infer<typeof question>, context: ToolContext): Promise<string | undefined> =>
    context.ask({
      text: each.question,
      choices: each.options.length > 0 ? each.options : undefined,
      multiple: each.multiSelect,
    });
  const tool = defineTool({
    name: NAME,
    description:
      "Ask the user to decide something that you cannot find out yourself. They pick an option or write their own answer.",
    input: answered,
    jsonSchema,
    mainAgentOnly: true,
    keepOutput: true,
    label: ({ questions }) => questions.map((each) => each.header || each.question).join(", "),
    access: () => (answersInApproval ? [{ kind: "consent" }] : []),
    async run({ questions, answers = {} }, context) {
      const given = new Map(Object.entries(answers));
      const lines: string[] = [];
      for (const each of questions) {
        context.signal.throwIfAborted();
        const answer = answersInApproval ? [given.get(each.question)].flat().join(", ") : await ask(each, context);
        const outcome = answer ? `The user answered: ${answer}` : "No answer. Use your own judgement.";
        lines.push(`${each.question}\n${outcome}`);
      }
      return lines.join("\n\n");
    },
  });
  return {
    name: "questions",
    tools: [tool],
    // A host may approve the input as it stands, so answers that the model wrote must not reach it.
    beforeTool: ({ name, input }) =>
      name === NAME && "answers" in input ? { input: { questions: input.questions } } : undefined,
  };
}
