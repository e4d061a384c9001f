// CronCreate, CronList, CronDelete and ScheduleWakeup: prompts that fire later, for as long as the session is open.
//
//   minicoder --extension schedule.mjs

const MAX_JOBS = 50;
const MINUTE = 60_000;
const LIFETIME = 7 * 24 * 60 * MINUTE;
const FIELD_RANGES = ["0-59", "0-23", "1-31", "1-12", "0-7"];

/** @returns {import("minicoder").Extension} */
export default function schedule({ z }) {
  const jobs = new Map();
  const unanswered = new Set();
  let lastId = 0;
  let timer;

  function add(job, context) {
    if (jobs.size >= MAX_JOBS) throw new Error(`There are ${MAX_JOBS} jobs already. Delete one first.`);
    jobs.set(String(++lastId), { ...job, expires: Date.now() + LIFETIME });
    // Looking at the clock, unlike one long timeout, stays right when the machine sleeps.
    timer ??= setInterval(() => fireDueJobs(context), 1000).unref();
    return `Job ${lastId} is due at ${new Date(job.due).toLocaleString()}.`;
  }

  function fireDueJobs(context) {
    for (const [id, job] of jobs) {
      if (job.due > Date.now()) continue;
      const prompt = `Scheduled job ${id}: ${job.prompt}`;
      // However often a job comes due during a long turn, it runs once afterwards.
      if (!unanswered.has(prompt)) context.send(prompt);
      unanswered.add(prompt);
      job.due = job.recurring ? nextTime(job.cron, Date.now(), job.expires) : undefined;
      if (!job.due) jobs.delete(id);
    }
  }

  const list = () =>
    [...jobs]
      .map(
        ([id, job]) =>
          `${id}. ${job.recurring ? job.cron : "once"}, next at ${new Date(job.due).toLocaleString()}: ${job.prompt}`,
      )
      .join("\n") || "No jobs.";

  const prompt = z.string().min(1);
  const tools = [
    {
      name: "CronCreate",
      description: "Send yourself a prompt on a schedule, for up to 7 days and only while this session is open.",
      input: z.object({
        cron: z.string().describe("minute hour day month weekday, as numbers, in local time"),
        prompt,
        recurring: z.boolean().default(true),
      }),
      label: ({ cron }) => cron,
      run(job, context) {
        const due = nextTime(job.cron, Date.now(), Date.now() + LIFETIME);
        if (!due) throw new Error(`"${job.cron}" does not come due within 7 days.`);
        return add({ ...job, due }, context);
      },
    },
    { name: "CronList", description: "List the scheduled jobs.", input: z.object({}), run: list },
    {
      name: "CronDelete",
      description: "Cancel a scheduled job or wake-up.",
      input: z.object({ id: z.string() }),
      run: ({ id }) => (jobs.delete(id) ? `Deleted job ${id}.` : { text: `No such job.\n${list()}`, isError: true }),
    },
    {
      name: "ScheduleWakeup",
      description: "Send yourself a prompt once, after a delay, if this session is still open. Then end your turn.",
      input: z.object({ delaySeconds: z.number().min(1).max(3600), prompt }),
      label: ({ delaySeconds }) => `in ${delaySeconds} s`,
      run: (input, context) => add({ prompt: input.prompt, due: Date.now() + input.delaySeconds * 1000 }, context),
    },
  ];

  return {
    name: "schedule",
    tools: tools.map((tool) => ({ ...tool, mainAgentOnly: true })),
    commands: [{ name: "schedule", description: "List the scheduled prompts", run: list }],
    onPrompt: (text) => void unanswered.delete(text),
    onClose() {
      jobs.clear();
      unanswered.clear();
      timer = clearInterval(timer);
    },
  };
}

/** The first whole minute after `from` that the expression matches, if one comes by `limit`. */
export function nextTime(cron, from, limit) {
  const fields = cron.trim().split(/\s+/);
  if (fields.length !== 5) throw new Error("A cron expression has five fields: minute hour day month weekday.");
  const [minutes, hours, days, months, weekdays] = fields.map((field, at) => parseField(field, FIELD_RANGES[at]));
  if (weekdays.has(7)) weekdays.add(0);
  // As in cron itself: when both the day and the weekday are given, either will do.
  const either = !fields[2].startsWith("*") && !fields[4].startsWith("*");
  for (let time = from - (from % MINUTE) + MINUTE; time <= limit; time += MINUTE) {
    const date = new Date(time);
    const [day, weekday] = [days.has(date.getDate()), weekdays.has(date.getDay())];
    const today = months.has(date.getMonth() + 1) && (either ? day || weekday : day && weekday);
    if (today && hours.has(date.getHours()) && minutes.has(date.getMinutes())) return time;
  }
}

function parseField(field, range) {
  const [min, max] = range.split("-").map(Number);
  const values = new Set();
  for (const part of field.split(",")) {
    const [, first, last, step] = /^(\d+)(?:-(\d+))?(?:\/(\d+))?$/.exec(part.replace(/^\*/, range)) ?? [];
    const [start, end, by] = [first, last ?? (step ? max : first), step ?? 1].map(Number);
    if (!(min <= start && start <= end && end <= max && by > 0)) throw new Error(`"${part}" is not within ${range}.`);
    for (let value = start; value <= end; value += by) values.add(value);
  }
  return values;
}
