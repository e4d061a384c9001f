"""A Harbor environment without Docker: a folder as the root, with this machine's programs in it, read-only."""

import asyncio
import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

NODE = Path(shutil.which("node")).resolve().parent.parent
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/run/systemd/resolve", str(NODE)]
# The test's own environment is built from scratch. These are what npm needs to reach its registry.
INHERITED = ("npm_config_registry", "npm_config_cafile", "node_extra_ca_certs", "https_proxy", "no_proxy")


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    def _on_host(self, path):
        return self._root / str(path).lstrip("/")

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        self._groups = []
        for folder in ("tmp", "home", "logs/agent", "logs/verifier", "logs/artifacts"):
            self._on_host(folder).mkdir(parents=True)
        # All that the tasks' Dockerfiles do.
        await self.upload_dir(self.environment_dir, "/app")

    async def stop(self, delete):
        for group in self._groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        shutil.rmtree(self._root, ignore_errors=True)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._on_host(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._on_host(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = [word for path in SYSTEM for word in ("--ro-bind-try", path, path)]
        inherited = {name: value for name, value in os.environ.items() if name.lower() in INHERITED}
        process = await asyncio.create_subprocess_exec(
            *["bwrap", "--bind", self._root, "/", *mounts, "--dev", "/dev", "--bind", "/proc", "/proc"],
            *["--chdir", cwd or "/app", "bash", "-c", command],
            env={"PATH": f"{NODE}/bin:/usr/bin:/bin", "HOME": "/home", **inherited, **(self._merge_env(env) or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self._groups.append(process.pid)
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
