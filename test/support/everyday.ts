// Runs real tools through the agent, in each sandbox and as each kind of user.
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, cpSync, lstatSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "./sandbox.js";
import { startOwnProxy } from "./stub-proxy.js";
import { COMMAND, createWorld, tempDir, testWith } from "./world.js";

const ORDINARY_ID = 65534;
const isRoot = process.getuid() === 0;
const USERS = [...(isRoot ? ["root"] : []), "an ordinary user"];

/**
 * `host` is where the stub registries are: a name that only the user's stub proxy knows. With `listed` a rule allows it.
 * Without, commands reach it only if the user's own configuration names it as a mirror.
 */
const PLACES = SANDBOXES.map((tier) => ({ tier, name: tier, host: "registry.test", listed: true }));
export const SETTINGS = PLACES.flatMap((place) => USERS.map((user) => ({ ...place, user })));

/** Gives `test(...programs)(name, run)` for that setting. */
export function testsIn(setting) {
  return (...programs) => testUnder(setting.tier, testWith(...programs));
}

/**
 * Makes a world that belongs to the setting's user. `dir` is where the agent starts, and `prepare` may change the world.
 * `outside` runs a script as the user. `inside` gives commands to one run of the agent, and expects each to succeed.
 */
export async function createUser({ tier, user, listed, host }, { files, homeFiles, env, dir = "", prepare } = {}) {
  const world = await createWorld({ files, homeFiles });
  const flags = useTier(world, tier);
  // Java takes the home folder from the user's account, not from HOME.
  const javaHomes = { MAVEN_OPTS: `-Duser.home=${world.home}`, GRADLE_USER_HOME: join(world.home, ".gradle") };
  Object.assign(world.env, javaHomes, env);
  Object.assign(world.env, (await startOwnProxy()).env);
  if (listed) flags.push("--settings", JSON.stringify({ permissions: { allow: [`WebFetch(domain:${host})`] } }));
  const ids = isRoot && user !== "root" ? { uid: ORDINARY_ID, gid: ORDINARY_ID } : {};
  // The checkout may lie where only root can read.
  const agent = join(world.root, "agent");
  cpSync(dirname(COMMAND), agent, { recursive: true, filter: (path) => !path.endsWith("/dist/lib") });
  prepare?.(world);
  if (ids.uid) execFileSync("chown", ["-R", `${ids.uid}:${ids.gid}`, world.root]);

  function runAsUser(program, args, cwd, moreEnv) {
    const running = promisify(execFile)(program, args, { cwd, env: { ...world.env, ...moreEnv }, ...ids });
    running.child.stdin.end();
    return running;
  }

  async function outside(script) {
    const proxy = proxySettings(world.env.http_proxy);
    await runAsUser("bash", ["--norc", "-ec", script], world.cwd, proxy).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
  }

  function runAgent(args) {
    return runAsUser(process.execPath, [join(agent, "minicoder.cjs"), ...args], world.path(dir)).then(
      ({ stderr }) => ({ code: 0, stderr }),
      (error) => error,
    );
  }

  async function inside(commands) {
    const results = await runCommands(world, { ...commands, wall: "touch ~/escaped" }, flags, runAgent);
    for (const [name, command] of Object.entries(commands)) {
      expect(results[name], results[name]).not.toContain("blocked the connection");
      expect(results[name], name).toMatch(command.run_in_background ? /^Started/ : SUCCEEDED);
    }
    expect(results.wall).toMatch(FAILED);
    expect(results.stderr.includes("Landlock (partial)")).toBe(tier === "Landlock");
    expect(results.stderr).not.toContain("Took back");
    return results;
  }

  /** As `inside`, for commands that may fail. */
  const attempt = (commands, moreFlags = []) => runCommands(world, commands, [...flags, ...moreFlags], runAgent);

  /** One run of the agent as this user, in the setting's sandbox. */
  const run = (args) => runAgent([...args, ...flags]);

  /** Starts the agent as this user, from a shell. */
  const asUser = ids.uid ? ["setpriv", `--reuid=${ids.uid}`, `--regid=${ids.gid}`, "--clear-groups"] : [];
  const commandLine = [...asUser, process.execPath, join(agent, "minicoder.cjs"), ...flags]
    .map((word) => `'${word}'`)
    .join(" ");

  return { world, outside, inside, attempt, run, commandLine };
}

/** For the tools that ignore `http_proxy`. The agent does not get these, so inside they must come from its gateway. */
function proxySettings(url) {
  const java = `-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=${new URL(url).port}`;
  return { YARN_HTTP_PROXY: url, JAVA_TOOL_OPTIONS: `${java} -Daether.connector.http.useSystemProperties=true` };
}

/** rustup keeps the toolchain in the real home folder, which neither the test's home nor another user leads to. */
export function lendRust(world) {
  const from = execFileSync("rustc", ["--print", "sysroot"], { encoding: "utf8" }).trim();
  if (from.startsWith("/usr")) return;
  const to = tempDir();
  chmodSync(to, 0o755);
  execFileSync("sh", ["-c", 'cp -Rl "$0/bin" "$0/lib" "$1" || cp -Rn "$0/bin" "$0/lib" "$1"', from, to]);
  world.env.PATH = `${to}/bin:${world.env.PATH}`;
}

/** Differs once anything in the folder has been written, given another mode, or hard-linked. */
export function fingerprint(dir) {
  return readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    const path = join(dir, entry.name);
    return [`${path} ${lstatSync(path).ctimeMs}`, ...(entry.isDirectory() ? fingerprint(path) : [])];
  });
}
