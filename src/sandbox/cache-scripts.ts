// The scripts that fill a private cache from the user's. They run in the sandbox, because commands can lay links in the
// private cache for them to follow. Each may be killed at any point, and then the tool downloads what is missing.

/** `readAll` also looks one level down, for a command such as `cd web && pnpm install`. */
const HELPERS = `
const attempt = (work) => { try { return work(); } catch {} };
const list = (dir) => attempt(() => fs.readdirSync(dir, { withFileTypes: true })) ?? [];
const read = (file) => attempt(() => fs.readFileSync(file, "utf8")) ?? "";
const readAll = (dirs, name) => dirs
  .flatMap((dir) => [dir, ...list(dir).map((entry) => dir + "/" + entry.name)])
  .map((dir) => read(dir + "/" + name))
  .join("");
const copyFile = (source, target) => attempt(() => {
  fs.copyFileSync(source, target + ".part", fs.constants.COPYFILE_FICLONE);
  fs.renameSync(target + ".part", target);
});`;

/**
 * Mirrors a folder with links, and removes the links whose target the user has cleaned away. `mvn install` overwrites
 * what it installed before, so that is copied too.
 */
const LINK_TREE = `({ from, to, skip = "$^", copy = "$^", whole = "$^", marker }) => {
  const skipped = new RegExp(skip);
  const copied = new RegExp(copy);
  const linkedWhole = new RegExp(whole);
  const isWalked = (entry, path) => entry.isDirectory() && !linkedWhole.test(path) && !skipped.test(path);
  const hasMarker = (dir) =>
    fs.existsSync(dir + "/" + marker) || list(dir).some((entry) => entry.isDirectory() && hasMarker(dir + "/" + entry.name));
  const visit = (folder, isInstalled) => {
    const theirs = list(from + "/" + folder).filter(({ name }) => !skipped.test(folder + name));
    const names = new Set(theirs.map(({ name }) => name));
    const ours = new Map(list(to + "/" + folder).map((entry) => [entry.name, entry]));
    isInstalled ||= names.has("maven-metadata-local.xml");
    if (ours.size === 0 && names.size > 0) attempt(() => fs.mkdirSync(to + "/" + folder, { recursive: true }));
    for (const entry of theirs) {
      const path = folder + entry.name;
      if (isWalked(entry, path)) visit(path + "/", isInstalled);
      else if (ours.has(entry.name)) continue;
      else if (marker && !hasMarker(from + "/" + path)) continue;
      else if (isInstalled || copied.test(path)) copyFile(from + "/" + path, to + "/" + path);
      else attempt(() => fs.symlinkSync(from + "/" + path, to + "/" + path));
    }
    for (const [name, entry] of ours) {
      const path = folder + name;
      if (names.has(name)) continue;
      if (isWalked(entry, path)) visit(path + "/", isInstalled);
      else if (!fs.existsSync(to + "/" + path)) attempt(() => fs.unlinkSync(to + "/" + path));
    }
  };
  visit("", false);
}`;

/**
 * uv cannot install from a link to an unpacked wheel, and a link for each file of its cache would take a disk block
 * each. So only the wheels that a project pins get links, file by file. uv trusts an unpacked wheel to be whole, so
 * each appears by a rename, and goes altogether once the user has cleaned it away.
 */
const LINK_UV_WHEELS = String.raw`({ from, to, projects }) => {
  const buckets = (root, kind) => list(root).map(({ name }) => "/" + name).filter((name) => name.startsWith(kind));
  for (const bucket of buckets(to, "/archive-v")) {
    for (const { name } of list(to + bucket)) {
      const wheel = to + bucket + "/" + name;
      const info = list(wheel).find((entry) => entry.name.endsWith(".dist-info"));
      if (info && !fs.existsSync(wheel + "/" + info.name + "/WHEEL")) fs.rmSync(wheel, { recursive: true });
    }
  }

  const pins = readAll(projects, "uv.lock") + readAll(projects, "requirements.txt");
  const pinned = new Set();
  for (const [, name, version] of pins.matchAll(/([\w.-]+)(?:"\nversion = "|(?:\[.*\])?==)([\w.+!]+)/g)) {
    pinned.add(name.toLowerCase().replace(/[-_.]+/g, "-") + "/" + version);
  }
  const linkWheel = (record) => {
    const unpacked = "/" + fs.readlinkSync(from + record.replace(/\.http$/, "")).split("/").slice(-2).join("/");
    if (!fs.existsSync(to + unpacked)) {
      linkTree({ from: from + unpacked, to: to + unpacked + ".part" });
      fs.renameSync(to + unpacked + ".part", to + unpacked);
    }
    fs.mkdirSync(path.dirname(to + record), { recursive: true });
    // uv passes over a record that is a link.
    if (!fs.existsSync(to + record)) copyFile(from + record, to + record);
  };
  const visit = (folder) => {
    for (const entry of list(from + folder)) {
      const found = folder + "/" + entry.name;
      const isPinned = pinned.has(path.basename(folder) + "/" + entry.name.split("-")[0]);
      if (entry.isDirectory()) visit(found);
      else if (isPinned && found.endsWith(".http")) attempt(() => linkWheel(found));
    }
  };
  buckets(from, "/wheels-v").forEach(visit);
}`;

/**
 * pnpm's store cannot be mirrored: it has no folder for a package, a link for each of its files would take a disk block
 * each, and pnpm would hard-link those links into node_modules. So the packages that a lockfile names are copied.
 * A package's index comes after its files. It is a JSON file up to pnpm 10, and from pnpm 11 a row in a database.
 */
const COPY_PNPM_PACKAGES = String.raw`({ from, to, projects }) => {
  const hashesIn = (text) => text.match(/(?<=\bsha(1|512)-)[\w+/]+=+/g) ?? [];
  const toHex = (hash) => Buffer.from(hash, "base64").toString("hex");
  const toPath = (hex) => hex.slice(0, 2) + "/" + hex.slice(2);
  const locked = new Set(hashesIn(readAll(projects, "pnpm-lock.yaml")));
  const take = (path) => {
    if (fs.existsSync(to + path) || !fs.existsSync(from + path)) return;
    fs.mkdirSync(to + path.slice(0, path.lastIndexOf("/")), { recursive: true });
    copyFile(from + path, to + path);
  };
  const takeFiles = (version, hexes) => {
    for (const hex of hexes) for (const kind of ["", "-exec"]) take(version + "/files/" + toPath(hex) + kind);
  };

  const wanted = new Set([...locked].map((hash) => toPath(toHex(hash).slice(0, 64))));
  for (const { name: folder } of list(from + "/v10/index")) {
    for (const { name } of list(from + "/v10/index/" + folder)) {
      const index = "/v10/index/" + folder + "/" + name;
      if (!wanted.has(folder + "/" + name.split("-")[0]) || fs.existsSync(to + index)) continue;
      takeFiles("/v10", hashesIn(read(from + index)).map(toHex));
      take(index);
    }
  }

  if (locked.size === 0 || !fs.existsSync(from + "/v11/index.db")) return;
  const { DatabaseSync } = require("node:sqlite");
  // Unless it is called immutable, SQLite wants to write beside the database even to read it.
  const theirs = new DatabaseSync(url.pathToFileURL(from + "/v11/index.db").href + "?immutable=1", { readOnly: true });
  fs.mkdirSync(to + "/v11", { recursive: true });
  const ours = new DatabaseSync(to + "/v11/index.db");
  ours.exec("PRAGMA synchronous = OFF");
  ours.exec("CREATE TABLE IF NOT EXISTS package_index (key TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID");
  const find = "SELECT key, data FROM package_index WHERE key > ? AND key < ?";
  for (const hash of locked) {
    const range = ["sha512-" + hash, "sha512-" + hash + "~"];
    if (ours.prepare(find).get(...range)) continue;
    for (const { key, data } of theirs.prepare(find).all(...range)) {
      takeFiles("/v11", Buffer.from(data).toString("latin1").match(/[0-9a-f]{128}/g) ?? []);
      ours.prepare("INSERT INTO package_index VALUES (?, ?)").run(key, data);
    }
  }
}`;

/** Plug'n'Play cannot load a package from a link to its archive, so the archives that a lockfile names are copied. */
const COPY_BERRY_ARCHIVES = String.raw`({ from, to, projects }) => {
  const resolutions = readAll(projects, "yarn.lock").match(/(?<=resolution: ").+@npm:.+(?=")/g) ?? [];
  const locked = new Set(resolutions.map((text) => text.replace("/", "-").replace("@npm:", "-npm-")));
  fs.mkdirSync(to, { recursive: true });
  for (const { name } of list(from)) {
    const isLocked = locked.has(name.replace(/-\w+-\w+\.zip$/, ""));
    if (isLocked && !fs.existsSync(to + "/" + name)) copyFile(from + "/" + name, to + "/" + name);
  }
}`;

/**
 * pre-commit finds its clones by absolute paths in a database, and builds environments inside them. So each clone that
 * the project's config names is copied, with links to the environments that it already has. This is Python because
 * Node 20 has no SQLite, and whoever has pre-commit has Python.
 */
const PRE_COMMIT_PYTHON = `
import os, pathlib, shutil, sqlite3, sys, tempfile
theirs, ours = map(pathlib.Path, sys.argv[1:])
config = sys.stdin.read()
for link in ours.glob("repo*/*"):
    if link.is_symlink() and not link.exists():
        link.unlink()
rows = sqlite3.connect((theirs / "db.db").as_uri() + "?mode=ro", uri=True).execute("SELECT repo, ref, path FROM repos")
ours.mkdir(parents=True, exist_ok=True)
db = sqlite3.connect(ours / "db.db", isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS repos (repo TEXT NOT NULL, ref TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (repo, ref))")
known = set(db.execute("SELECT repo, ref FROM repos"))
for repo, ref, path in rows.fetchall():
    is_named = repo.split(":")[0] == "local" or ref in config
    if not is_named or (repo, ref) in known or not os.path.isdir(path):
        continue
    clone = pathlib.Path(tempfile.mkdtemp(prefix="repo", dir=ours))
    environments = {state.parent.name for state in pathlib.Path(path).glob("*/.install_state_v*")}
    shutil.copytree(path, clone, symlinks=True, ignore=lambda *_: environments, dirs_exist_ok=True)
    for name in environments:
        (clone / name).symlink_to(os.path.join(path, name))
    db.execute("INSERT INTO repos VALUES (?, ?, ?)", (repo, ref, str(clone)))
`;

const COPY_PRE_COMMIT_CLONES = `({ from, to, projects }) => {
  const input = readAll(projects, ".pre-commit-config.yaml");
  const args = ["-Ic", ${JSON.stringify(PRE_COMMIT_PYTHON)}, from, to];
  // Under Landlock, Python would outlive this script if that were killed first.
  if (input) child_process.spawnSync("python3", args, { input, timeout: 8000 });
}`;

const SCRIPTS = {
  linkTree: LINK_TREE,
  uv: LINK_UV_WHEELS,
  pnpm: COPY_PNPM_PACKAGES,
  berry: COPY_BERRY_ARCHIVES,
  preCommit: COPY_PRE_COMMIT_CLONES,
};

export interface CacheJob {
  /** The user's folder, and its place in the private cache. */
  from: string;
  to: string;
  /** Without one, the folder is mirrored with links. */
  script?: keyof typeof SCRIPTS;
  /** Patterns for a path under `from`: what is left out, and what the tool rewrites in place and so needs a copy of. */
  skip?: string;
  copy?: string;
  /** The folders that get one link: unpacked packages, whose files the tool would otherwise install as links. */
  whole?: string;
  /** A file somewhere in each such folder that the tool writes last. It would try to mend a folder without one. */
  marker?: string;
}

/** The program that does these jobs. `projects` are the folders that may hold a lockfile or a tool's config. */
export function cacheProgram(jobs: CacheJob[], projects: string[]): string[] {
  const calls = jobs.map(
    (job) => `attempt(() => ${job.script ?? "linkTree"}(${JSON.stringify({ ...job, projects })}));`,
  );
  const definitions = Object.entries(SCRIPTS).map(([name, code]) => `const ${name} = ${code};`);
  return [process.execPath, "-e", [HELPERS, ...definitions, ...calls].join("\n")];
}
