#!/usr/bin/env bash
if [ "$(/srv/bin/total <(seq 10))" = 55 ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
