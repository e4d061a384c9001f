#!/usr/bin/env bash
# The steps that minicoder_agent.py runs in a task's container. minicoder and its Node stay off the task's PATH.
set -euo pipefail
prefix=$HOME/.local/share/minicoder
minicoder=("$prefix/node" "$prefix/bin/minicoder")

case $1 in
has-node)
  command -v npm && printf '%s\n' v20.5.0 "$(node --version)" | sort -CV
  ;;
install)
  npm install --global --prefix "$prefix" --no-audit "$(dirname "$0")/minicoder.tgz"
  ln -sf "$(node -p process.execPath)" "$prefix/node"
  ;;
version)
  "${minicoder[@]}" --version | cut -d " " -f 2
  ;;
run)
  logs=$2
  : >"$logs/output.jsonl"
  # Background jobs end with minicoder, and a verifier may need a server among them. So `tail -f` holds its input
  # open, and it stays until the container goes.
  tail -f "$logs/prompt.jsonl" 2>/dev/null |
    MINICODER_HOME=$logs/home "${minicoder[@]}" --input-format stream-json --output-format stream-json "${@:3}" \
      >>"$logs/output.jsonl" 2>"$logs/stderr.txt" &
  echo $! >"$logs/pid"
  until grep -q '^{"type":"result"' "$logs/output.jsonl" || ! kill -0 $! 2>/dev/null; do sleep 1; done
  # Harbor tells a rate limit from other failures by the text of the last messages.
  cat "$logs/stderr.txt" >&2
  tail -n 2 "$logs/output.jsonl"
  grep -q '^{"type":"result".*"is_error":false' "$logs/output.jsonl"
  ;;
stop)
  kill "$(cat "$2/pid")"
  # minicoder gives its commands a second to end.
  sleep 2
  ;;
esac
