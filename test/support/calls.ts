// Many file-tool calls in one run of the command.
import { expect } from "vitest";

export const read = (file_path, extra = {}) => ["Read", { file_path, ...extra }];
export const write = (file_path, content) => ["Write", { file_path, content }];
export const edit = (file_path, old_string, new_string, replace_all = undefined) => [
  "Edit",
  { file_path, old_string, new_string, replace_all },
];

/** Has the model make `calls` in one reply, and gives their results. */
export async function runCalls(world, calls, flags = [], options = {}) {
  world.api.replies.push({ calls, chunk: 1e6 });
  const { code, stderr } = await world.run(["-p", "go", "--no-checkpoints", ...flags], options);
  expect(world.api.rejections).toEqual([]);
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain("has a bug");
  return world.api.results();
}

export const ok = (text = "") => ({ isError: false, text: expect.stringContaining(text) });
export const refused = (text = "") => ({ isError: true, text: expect.stringContaining(text) });

/** The text blocks in the user's role, joined; by default those of the first message. */
export const userText = (body, index = 0) =>
  body.messages
    .at(index)
    .content.flatMap((block) => block.text ?? [])
    .join("\n");

export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
