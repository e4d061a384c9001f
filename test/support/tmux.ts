// Runs a program in a real terminal: a tmux server of its own, on a private socket.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as afterInput, setTimeout as sleep } from "node:timers/promises";

const DEADLINE_MS = 30_000;
const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** When `argv` ends, the pane shows "[exit N]" and stays, so that the state it was left in can be read. */
export function openTerminal(argv, { cwd, env, columns = 80, rows = 24 }) {
  // Not under a test's own folder: a socket's path must be short.
  const dir = mkdtempSync(join(tmpdir(), "tmux-"));
  const [socket, config, log] = ["socket", "config", "log"].map((name) => join(dir, name));
  const tmux = (args, input) =>
    execFileSync("tmux", ["-u", "-S", socket, "-f", config, ...args], {
      env: { ...env, SHELL: "/bin/sh" },
      input,
      encoding: "utf8",
      maxBuffer: 64 * 1024 * 1024,
    });
  const show = (format) => tmux(["display", "-p", format]).trim();
  writeFileSync(config, "set -g status off\nset -g history-limit 20000\nset -g default-terminal screen-256color\n");
  writeFileSync(log, "");
  const script = [
    `trap : INT; until [ -e ${quote(`${dir}/go`)} ]; do sleep 0.01; done`,
    `sh -c 'echo $$ > "$0"; exec "$@"' ${[`${dir}/pid`, ...argv].map(quote).join(" ")}`,
    `status=$?; : > ${quote(`${dir}/ended`)}; echo "[exit $status]"; exec cat`,
  ].join("\n");
  const size = ["-x", String(columns), "-y", String(rows)];
  const record = ["pipe-pane", `cat > ${quote(log)}`];
  tmux(["new-session", "-d", ...size, "-c", cwd, script, ";", ...record]);
  writeFileSync(`${dir}/go`, "");

  const terminal = {
    show,
    pid: () => Number(readFileSync(`${dir}/pid`, "utf8")),
    /** The scrollback and the screen. Rows that the terminal folded are joined, unless `flags` leave out -J. */
    text: (flags = ["-J"]) =>
      tmux(["capture-pane", "-p", "-S", "-", ...flags])
        .replace(/ +$/gm, "")
        .trimEnd(),
    /** Every byte that the program wrote. */
    output: () => readFileSync(log, "utf8"),
    cursor: () => show("#{cursor_x} #{cursor_y}").split(" ").map(Number),
    /** By tmux's names: "Enter", "C-c", "Left". */
    press: (...keys) => void tmux(["send-keys", ...keys]),
    /** Sends these characters as they are. */
    type: (text) => void tmux(["load-buffer", "-", ";", "paste-buffer", "-r"], text),
    paste: (text) => void tmux(["load-buffer", "-", ";", "paste-buffer", "-p"], text),
    enter: (text) => terminal.type(`${text}\r`),
    resize: (width, height = rows) => void tmux(["resize-window", "-x", String(width), "-y", String(height)]),
    /** Waits for a string or a pattern, and gives the text that holds it. */
    async sees(wanted) {
      for (const end = Date.now() + DEADLINE_MS; ; await sleep(30)) {
        // Calls to tmux block, and several timers that are always due would starve the fake API.
        await afterInput();
        const text = terminal.text();
        if (typeof wanted === "string" ? text.includes(wanted) : wanted.test(text)) return text;
        if (Date.now() > end) throw new Error(`The terminal never showed ${wanted}:\n${text}`);
      }
    },
    close() {
      // After a hang-up it would still be saving while its folders are removed, and its shell writes here last of all.
      const end = "[ -e ended ] || { kill -9 $(cat pid) && until [ -e ended ]; do sleep 0.01; done; }";
      spawnSync("sh", ["-c", end], { cwd: dir, timeout: DEADLINE_MS });
      tmux(["kill-server"]);
      rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
  return terminal;
}
