#!/usr/bin/env bash
answer=$(curl --silent --max-time 10 --retry 5 --retry-all-errors --unix-socket /app/ping.sock http://localhost/)
if [ "$answer" = pong ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
