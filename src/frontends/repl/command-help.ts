/** The commands that belong to the REPL itself. The rest come from the runtime and its extensions. */
export const replCommandHelp = [
  { name: "help", description: "list the commands and keys" },
  { name: "new", description: "start a new session" },
  { name: "list", argumentHint: "[all] [WORD]", description: "list or search sessions, here or in all folders" },
  { name: "resume", argumentHint: "SESSION", description: "go back to a session, by number, id or name" },
  { name: "rename", argumentHint: "NAME", description: "name this session" },
  { name: "delete", argumentHint: "SESSION", description: "delete a session" },
  { name: "history", argumentHint: "[TURNS]", description: "show this conversation again" },
  { name: "out", argumentHint: "[NUMBER]", description: "show a tool call's whole output" },
  { name: "inspect", description: "write a page of every request in this session" },
  { name: "exit", description: "leave; so do exit, quit and Ctrl-D" },
] as const;

export type ReplCommandName = (typeof replCommandHelp)[number]["name"];
