"""minicoder as an agent of Harbor: `--agent minicoder_agent:Minicoder --ak package=TARBALL`. See compare.py."""

import asyncio
import json
import shlex
from pathlib import Path
from typing import Annotated

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.installed.node_install import nvm_node_install_snippet
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.llms.litellm_config import litellm
from harbor.models.agent.context import AgentContext
from pydantic import Field, FilePath

UPLOADS = "/installed-agent"
# The task's container is the boundary, as it is for Harbor's other agents, and nobody is there to answer.
FAIR_FLAGS = [
    "--no-sandbox",  # Tasks install system packages, write outside the work dir and fetch from any host.
    "--permission-mode=bypassPermissions",
    "--no-checkpoints",  # Otherwise commands may change only what undo can hold.
    '--settings={"maskSecrets":false}',  # Some tasks are about finding a credential.
]


class MinicoderOptions(InstalledAgentOptions):
    package: FilePath = Field(description="The tarball that `npm pack` makes in a clone of minicoder.")
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    max_turns: Annotated[int | None, Cli("--max-turns")] = None
    max_budget_usd: Annotated[float | None, Cli("--max-budget-usd")] = None


class Minicoder(BaseInstalledAgent):
    capabilities = AgentCapabilities(base_url=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec(default_provider="anthropic", base_url_destination_names={"default": None})
    options_model = MinicoderOptions
    options: MinicoderOptions

    @staticmethod
    def name() -> str:
        return "minicoder"

    def get_version_command(self) -> str:
        return f"bash {UPLOADS}/container.sh version"

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash",))
        await environment.upload_file(self.options.package, f"{UPLOADS}/minicoder.tgz")
        await environment.upload_file(Path(__file__).with_name("container.sh"), f"{UPLOADS}/container.sh")
        await self.exec_as_root(environment, f"chmod -R a+rX {UPLOADS}")
        install = f"bash {UPLOADS}/container.sh install"
        if (await environment.exec(f"bash {UPLOADS}/container.sh has-node")).return_code != 0:
            await self.ensure_system_dependencies(environment, ("curl",))
            install = f"{nvm_node_install_snippet()} && {install}"
        await self.exec_as_agent(environment, install)

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name:
            raise ValueError("Name a model, as in --model anthropic/claude-sonnet-5-6.")
        connection = self.model_connection
        # Harbor's together_ai and fireworks_ai are minicoder's together and fireworks.
        provider = (connection.provider or "anthropic").removesuffix("_ai")
        flags = [*FAIR_FLAGS, f"--provider={provider}", f"--model={self._parsed_model_name}"]
        if connection.user_supplied_base_url:
            flags.append(f"--base-url={connection.user_supplied_base_url}")
        env = {f"{provider.upper()}_API_KEY": connection.api_key} if connection.api_key else {}

        logs = self.environment_logs_dir
        prompt = json.dumps({"type": "user", "message": {"role": "user", "content": instruction}})
        await self._upload_config_text(
            environment, content=f"{prompt}\n", remote_path=f"{logs}/prompt.jsonl", filename="prompt.jsonl"
        )
        command = shlex.join(["bash", f"{UPLOADS}/container.sh", "run", str(logs), *flags])
        try:
            await self.exec_as_agent(environment, f"{command} {self.build_cli_flags()}", env=env)
        except asyncio.CancelledError:
            # Harbor's time limit ends only the wait. The agent would go on working, and spending, under the verifier.
            await environment.exec(f"bash {UPLOADS}/container.sh stop {logs}")
            raise

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Reads the session log, which also has the replies of a run that was cut off."""
        paid = []
        for log in (self.logs_dir / "home/sessions").glob("*.jsonl"):
            # What follows the last newline is empty, or a record that was being written.
            records = map(json.loads, log.read_bytes().split(b"\n")[:-1])
            paid += [record for record in records if record["type"] in ("reply", "spend")]
        usages = [record["usage"] for record in paid]
        context.n_input_tokens = sum(map(count_input, usages))
        context.n_cache_tokens = sum(usage["cacheRead"] for usage in usages)
        context.n_output_tokens = sum(usage["output"] for usage in usages)
        costs = [record["costUsd"] if "costUsd" in record else self._look_up_cost(record["usage"]) for record in paid]
        context.cost_usd = None if None in costs else sum(costs)

    def _look_up_cost(self, usage: dict[str, int]) -> float | None:
        """Prices a reply that minicoder could not, from LiteLLM's table, as Harbor does for other agents."""
        try:
            costs = litellm.cost_per_token(
                model=self.model_name,
                prompt_tokens=count_input(usage),
                completion_tokens=usage["output"],
                cache_read_input_tokens=usage["cacheRead"],
                cache_creation_input_tokens=usage["cacheWrite"],
            )
        except Exception:  # LiteLLM raises a bare Exception for a model that it does not know.
            return None
        return sum(costs)


def count_input(usage: dict[str, int]) -> int:
    """Harbor's input includes the cached tokens, which minicoder counts apart."""
    return usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
