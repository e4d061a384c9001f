// A to-do list. Its only state is the session's records, so it follows resume, undo and /new by itself.

import * as z from "zod";
import type { Context } from "../../agent/context.js";
import type { LoadedExtension } from "../../agent/extension.js";
import { defineTool, type ToolResult } from "../../agent/tool.js";
import { ToolError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";

const RECORD = "task";
const MARKS = { pending: "[ ]", in_progress: "[>]", completed: "[x]", deleted: "[-]" };

const taskId = z.union([z.string(), z.number()]).pipe(z.coerce.string<string | number>());
const status = z.enum(["pending", "in_progress", "completed", "deleted"]);
const taskSchema = z.object({
  id: z.string(),
  subject: z.string(),
  description: z.string(),
  status,
  owner: z.string().optional(),
  blockedBy: z.array(z.string()),
});
type Task = z.infer<typeof taskSchema>;

/** The latest state of each task, deleted ones too, so that no id is used twice. */
function loadTasks(context: Context): Map<string, Task> {
  const states = context.records(RECORD).flatMap((record) => taskSchema.safeParse(record).data ?? []);
  return new Map(states.map((task) => [task.id, task]));
}

function liveTasks(context: Context): Task[] {
  return [...loadTasks(context).values()].filter((task) => task.status !== "deleted");
}

function findTask(id: string, context: Context): Task {
  const task = liveTasks(context).find((each) => each.id === id);
  if (!task) throw new ToolError(`There is no task ${id}. The list:\n${formatList(context)}`);
  return task;
}

function formatTask(task: Task, all: Task[]): string {
  const blockers = task.blockedBy.filter((id) => all.some((each) => each.id === id && each.status !== "completed"));
  const owner = task.owner ? ` (${task.owner})` : "";
  const waiting = blockers.length > 0 ? ` (blocked by ${blockers.join(", ")})` : "";
  return `${MARKS[task.status]} ${task.id}. ${oneLine(task.subject, 200)}${owner}${waiting}`;
}

function formatList(context: Context): string {
  const tasks = liveTasks(context);
  return tasks.map((task) => formatTask(task, tasks)).join("\n") || "No tasks.";
}

function save(task: Task, verb: string, context: Context): ToolResult {
  context.record(RECORD, task);
  const tasks = liveTasks(context);
  const done = tasks.filter((each) => each.status === "completed").length;
  const summary = `${done} of ${tasks.length} done`;
  if (verb === "Updated") context.notify(formatList(context));
  return { text: `${verb} task ${task.id}: ${formatTask(task, tasks)}`, details: { summary } };
}

export function createTasks(): LoadedExtension {
  const create = defineTool({
    name: "TaskCreate",
    description: "Add a task to the to-do list, which the user sees. Use it for work with several steps.",
    input: z.object({ subject: z.string().min(1), description: z.string().default("") }),
    label: ({ subject }) => subject,
    run(input, context) {
      const id = String(loadTasks(context).size + 1);
      return save({ id, ...input, status: "pending", blockedBy: [] }, "Created", context);
    },
  });
  const update = defineTool({
    name: "TaskUpdate",
    description: "Change a task. Set in_progress when you start it, and completed as soon as it is really done.",
    input: z.object({
      taskId,
      status: status.optional(),
      subject: z.string().min(1).optional(),
      description: z.string().optional(),
      owner: z.string().optional(),
      addBlocks: z.array(taskId).optional(),
      addBlockedBy: z.array(taskId).optional(),
    }),
    label: (input) => `${input.taskId} ${input.status ?? ""}`.trim(),
    run({ taskId: id, addBlocks = [], addBlockedBy = [], ...changes }, context) {
      const task = findTask(id, context);
      for (const other of [...addBlocks, ...addBlockedBy]) {
        if (findTask(other, context).id === id) throw new ToolError("A task cannot block itself.");
      }
      const blocked = (each: Task, ids: string[]): Task => ({
        ...each,
        blockedBy: [...new Set([...each.blockedBy, ...ids])],
      });
      for (const other of addBlocks) context.record(RECORD, blocked(findTask(other, context), [id]));
      return save(blocked({ ...task, ...changes }, addBlockedBy), "Updated", context);
    },
  });
  const get = defineTool({
    name: "TaskGet",
    description: "Show one task of the to-do list, with its description.",
    input: z.object({ taskId }),
    label: (input) => input.taskId,
    run(input, context) {
      const task = findTask(input.taskId, context);
      return `${formatTask(task, liveTasks(context))}\n${task.description}`.trimEnd();
    },
  });
  const list = defineTool({
    name: "TaskList",
    description: "Show the to-do list: [ ] pending, [>] in progress, [x] completed.",
    input: z.object({}),
    label: () => "",
    run: (_, context) => formatList(context),
  });
  return {
    name: "tasks",
    tools: [create, get, list, update].map((tool) => ({
      ...tool,
      mainAgentOnly: true,
      keepOutput: tool === create,
    })),
    commands: [
      {
        name: "tasks",
        aliases: ["todos"],
        atOnce: true,
        description: "show the to-do list",
        run: (_, context) => formatList(context),
      },
    ],
    onCompact(_, context) {
      if (liveTasks(context).length > 0) return `The to-do list:\n${formatList(context)}`;
    },
  };
}
