# /// script
# requires-python = ">=3.12"
# dependencies = ["harbor==0.25.*"]
# ///
"""Runs minicoder and its peers on the same Harbor tasks, and prints the score, tokens and cost of each.

Other arguments go to `harbor run`, such as --dataset, --path, --n-tasks, --n-concurrent and --env.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from harbor.models.trial.result import TrialResult

HERE = Path(__file__).resolve().parent
ROW = "{:<16}{:>7}{:>7}{:>7}{:>14}{:>14}{:>12}{:>11}"


def pack_clone(folder: Path) -> Path:
    subprocess.run(["npm", "pack", "--silent", "--pack-destination", folder], cwd=HERE.parent.parent, check=True)
    return next(folder.glob("minicoder-*.tgz"))


def format_row(agent: str, trials: list[TrialResult]) -> str:
    """A trial without a reward scores 0. A total that lacks some trial's figure ends in +."""
    rewards = [trial.verifier_result.rewards or {} for trial in trials if trial.verifier_result]
    score = sum(reward.get("reward", 0) for reward in rewards) / len(trials)
    errors = sum(trial.exception_info is not None for trial in trials)
    totals = []
    columns = zip(*(trial.compute_token_cost_totals() for trial in trials))
    for figures, form in zip(columns, ["{:,}", "{:,}", "{:,}", "${:.4f}"]):
        known = [figure for figure in figures if figure is not None]
        totals.append(form.format(sum(known)) + ("+" if None in figures else "") if known else "unknown")
    return ROW.format(agent, len(trials), errors, f"{score:.3f}", *totals)


def print_table(job: Path) -> None:
    by_agent = defaultdict(list)
    for path in job.glob("*/result.json"):
        trial = TrialResult.model_validate_json(path.read_bytes())
        by_agent[trial.agent_info.name].append(trial)
    print(ROW.format("Agent", "Trials", "Errors", "Score", "Input tokens", "Cached", "Output", "Cost"))
    for agent, trials in sorted(by_agent.items()):
        print(format_row(agent, trials))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("-m", "--model", required=True, help="PROVIDER/MODEL, for every agent")
    parser.add_argument("--peer", action="append", default=[], help="one of Harbor's agents; may be repeated")
    parser.add_argument("--package", type=Path, help="a tarball of minicoder; default: this clone, packed")
    parser.add_argument("-o", "--jobs-dir", type=Path, default=Path("jobs"), help="where results go; default: jobs")
    parser.add_argument("--job-name", default=f"{datetime.now():%Y-%m-%d_%H-%M-%S}")
    args, harbor_args = parser.parse_known_args()

    # Harbor owns the job's folder, so what went into the job is kept beside it.
    jobs = args.jobs_dir.resolve()
    inputs = jobs / ".inputs" / args.job_name
    inputs.mkdir(parents=True, exist_ok=True)
    package = args.package.resolve() if args.package else pack_clone(inputs)
    agents = [{"import_path": "minicoder_agent:Minicoder", "kwargs": {"package": str(package)}}]
    agents += [{"name": peer} for peer in args.peer]
    config = inputs / "config.json"
    config.write_text(json.dumps({"agents": [{**agent, "model_name": args.model} for agent in agents]}))

    harbor = [Path(sys.executable).with_name("harbor"), "run", "--config", config]
    python_path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    command = [*harbor, "--jobs-dir", jobs, "--job-name", args.job_name, *harbor_args]
    status = subprocess.run(command, env={**os.environ, "PYTHONPATH": python_path}, check=False).returncode
    if status != 0:
        sys.exit(status)
    print_table(jobs / args.job_name)


if __name__ == "__main__":
    main()
