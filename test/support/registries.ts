// Stub package registries on loopback. Each has the packages `one` and `two`, or only `one`.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { listen } from "./stub-proxy.js";
import { tempDir, writeFiles } from "./world.js";

const TOKEN = "made-up-registry-token";
const NAMES = ["one", "two"];

const digest = (kind, bytes, encoding = "hex") => createHash(kind).update(bytes).digest(encoding);

function contentType(path) {
  if (path.endsWith("/")) return "text/html";
  return path.endsWith(".js") ? "text/javascript" : "application/json";
}

/** Serves `files` by path, and with a token only to those who send it. `downloads` lists the paths that it served. */
async function startRegistry(host, token) {
  const files = {};
  const downloads = [];
  const server = createServer((request, response) => {
    const path = decodeURIComponent(request.url.split("?")[0]);
    if (token && request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end("{}");
    if (files[path] === undefined) return response.writeHead(404).end("{}");
    downloads.push(path);
    response.setHeader("content-type", contentType(path));
    if (path.endsWith(".whl")) response.setHeader("cache-control", "max-age=9999");
    response.end(files[path]);
  });
  return { url: `http://${host}:${await listen(server)}`, files, downloads };
}

function archive(kind, files) {
  const dir = tempDir();
  writeFiles(dir, files);
  const names = Object.keys(files);
  const zip = "import sys, zipfile\nwith zipfile.ZipFile('out', 'w') as z: [z.write(n) for n in sys.argv[1:]]";
  if (kind === "zip") execFileSync("python3", ["-c", zip, ...names], { cwd: dir });
  else execFileSync("tar", ["czf", "out", ...names], { cwd: dir });
  return readFileSync(join(dir, "out"));
}

// Each of the following gives `downloads`, and the `homeFiles` and `env` that lead a user's tools to the registry.

/** It wants a token. Each package has a program, because installers change the mode of those. */
export async function startNpmRegistry(host) {
  const { url, files, downloads } = await startRegistry(host, TOKEN);
  for (const name of NAMES) {
    const manifest = { name, version: "1.0.0", main: "index.js", bin: { [name]: "bin.js" } };
    const tarball = archive("tar", {
      "package/package.json": manifest,
      "package/index.js": `exports.name = require("./name.js")`,
      "package/name.js": `module.exports = "${name}"`,
      "package/bin.js": "#!/usr/bin/env node\n",
    });
    const path = `/${name}/-/${name}-1.0.0.tgz`;
    const integrity = `sha512-${digest("sha512", tarball, "base64")}`;
    const dist = { tarball: url + path, shasum: digest("sha1", tarball), integrity };
    const versions = { "1.0.0": { ...manifest, dist } };
    // Some installers refuse a version that may be new.
    const time = { "1.0.0": "2020-01-01T00:00:00.000Z" };
    files[`/${name}`] = JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions, time });
    files[path] = tarball;
  }
  const homeFiles = {
    ".npmrc": `registry=${url}/\n${url.slice("http:".length)}/:_authToken=${TOKEN}\nalways-auth=true\nupdate-notifier=false\n`,
    ".yarnrc": `registry "${url}/"\ndisable-self-update-check true\n`,
    ".yarnrc.yml": {
      npmRegistryServer: url,
      npmAuthToken: TOKEN,
      npmAlwaysAuth: true,
      unsafeHttpWhitelist: [host],
      enableTelemetry: false,
    },
  };
  return { downloads, homeFiles };
}

/** Modules that Deno imports by their address. */
export async function startModuleSite(host) {
  const { url, files, downloads } = await startRegistry(host);
  for (const name of NAMES) files[`/${name}-1.0.js`] = `export const name = "${name}";`;
  return { url, downloads, env: { DENO_NO_UPDATE_CHECK: "1" } };
}

const wheelMetadata = (name) => `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n`;

function wheel(name, files) {
  const info = `${name}-1.0.dist-info`;
  const contents = {
    ...files,
    [`${info}/METADATA`]: wheelMetadata(name),
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  };
  const record = [...Object.keys(contents), `${info}/RECORD`].map((path) => `${path},,\n`).join("");
  return archive("zip", { ...contents, [`${info}/RECORD`]: record });
}

export async function startPythonIndex(host) {
  const { url, files, downloads } = await startRegistry(host);
  for (const name of NAMES) {
    const file = `${name}-1.0-py3-none-any.whl`;
    files[`/${file}`] = wheel(name, { [`${name}.py`]: `name = "${name}"` });
    files[`/${file}.metadata`] = wheelMetadata(name);
    const link = `/${file}#sha256=${digest("sha256", files[`/${file}`])}`;
    files[`/${name}/`] = `<a href="${link}" data-core-metadata="true">${file}</a>`;
  }
  const homeFiles = {
    ".config/pip/pip.conf": `[global]\nindex-url = ${url}\ntrusted-host = ${host}\ndisable-pip-version-check = true\n`,
    ".config/uv/uv.toml": `python-downloads = "never"\n[[index]]\nurl = "${url}"\ndefault = true\n`,
  };
  return { url, downloads, homeFiles };
}

/** A git repository with a pre-commit hook in Python, which refuses a file that says "bad". Gives a project's config. */
export async function startHookRepository(host) {
  const { url, files, downloads } = await startRegistry(host);
  const dir = tempDir();
  const built = "hook-1.0-py3-none-any.whl";
  const hook = 'import sys\nif any("bad" in open(f).read() for f in sys.argv[1:]): sys.exit("the hook refuses")';
  writeFiles(dir, {
    ".pre-commit-hooks.yaml": [{ id: "check", name: "check", entry: "python -m hook", language: "python" }],
    // A build backend of its own, so that pip needs no setuptools.
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": `import shutil\ndef build_wheel(to, *_, **__):\n  shutil.copy("${built}", to)\n  return "${built}"\n`,
    [built]: wheel("hook", { "hook.py": hook }),
  });
  const commit = "git -c user.name=A -c user.email=a@example.com commit -qm first";
  const script = `git init -q; git add -A; ${commit}; git tag v1.0; git update-server-info`;
  execFileSync("sh", ["-ec", script], { cwd: dir, env: { PATH: process.env.PATH, HOME: dir } });
  for (const name of readdirSync(join(dir, ".git"), { recursive: true })) {
    const path = join(dir, ".git", name);
    if (statSync(path).isFile()) files[`/hooks/${name}`] = readFileSync(path);
  }
  const config = { repos: [{ repo: `${url}/hooks`, rev: "v1.0", hooks: [{ id: "check" }] }] };
  const env = { PIP_DISABLE_PIP_VERSION_CHECK: "1", VIRTUALENV_NO_PERIODIC_UPDATE: "1" };
  return { downloads, env, files: { ".pre-commit-config.yaml": config } };
}

/** With the `files` of a project that needs the crate. */
export async function startCargoRegistry(host) {
  const { url, files, downloads } = await startRegistry(host);
  const manifest = (name) => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`;
  const crate = archive("tar", { "one-1.0.0/Cargo.toml": manifest("one"), "one-1.0.0/src/lib.rs": "pub fn f() {}" });
  const cksum = digest("sha256", crate);
  files["/3/o/one"] = JSON.stringify({ name: "one", vers: "1.0.0", deps: [], features: {}, cksum });
  files["/config.json"] = JSON.stringify({ dl: url });
  files["/one/1.0.0/download"] = crate;
  const mirror = `[source.crates-io]\nreplace-with = "stub"\n[source.stub]\nregistry = "sparse+${url}/"\n`;
  return {
    downloads,
    files: { "Cargo.toml": `${manifest("p")}[dependencies]\none = "1"\n`, "src/main.rs": "fn main() { one::f() }" },
    homeFiles: { ".cargo/config.toml": mirror },
  };
}

/** With the `files` of a project that needs the module. */
export async function startGoProxy(host) {
  const { url, files, downloads } = await startRegistry(host);
  const at = "/example.com/one/@v/v1.0.0";
  files[`${at}.info`] = '{"Version":"v1.0.0"}';
  files[`${at}.mod`] = "module example.com/one\n";
  files[`${at}.zip`] = archive("zip", {
    "example.com/one@v1.0.0/go.mod": files[`${at}.mod`],
    "example.com/one@v1.0.0/one.go": "package one\nfunc F() {}\n",
  });
  const project = {
    "go.mod": "module p\ngo 1.19\nrequire example.com/one v1.0.0\n",
    "p_test.go": 'package p\nimport ("testing"; "example.com/one")\nfunc TestF(t *testing.T) { one.F() }\n',
  };
  return { downloads, files: project, homeFiles: { ".config/go/env": `GOPROXY=${url}\nGOSUMDB=off\n` } };
}

/** It has the jars `example:one:1` and `example:two:1`, and the parent POM of the project in `files`. */
export async function startMavenRepository(host) {
  const { url, files, downloads } = await startRegistry(host);
  const id = (name) => `<groupId>example</groupId><artifactId>${name}</artifactId><version>1</version>`;
  const pom = (body) => `<project><modelVersion>4.0.0</modelVersion>${body}</project>`;
  files["/example/parent/1/parent-1.pom"] = pom(`${id("parent")}<packaging>pom</packaging>`);
  for (const name of NAMES) {
    files[`/example/${name}/1/${name}-1.pom`] = pom(id(name));
    files[`/example/${name}/1/${name}-1.jar`] = archive("zip", { [`${name}.txt`]: name });
  }
  for (const [path, body] of Object.entries(files)) files[`${path}.sha1`] = digest("sha1", body);
  const project = `<parent>${id("parent")}<relativePath/></parent><artifactId>p</artifactId><packaging>pom</packaging>`;
  const mirror = `<mirror><id>stub</id><mirrorOf>*</mirrorOf><url>${url}</url></mirror>`;
  return {
    url,
    downloads,
    files: { "pom.xml": pom(project) },
    homeFiles: { ".m2/settings.xml": `<settings><mirrors>${mirror}</mirrors></settings>` },
  };
}
