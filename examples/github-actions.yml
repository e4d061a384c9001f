# Runs one task and keeps its change as a patch. Copy this file to .github/workflows/, and give the repository the
# secret ANTHROPIC_API_KEY and the variable MINICODER_URL, the https address of minicoder's repository.
name: minicoder

on:
  workflow_dispatch:
    inputs:
      task:
        description: What to do
        required: true

permissions:
  contents: read

jobs:
  task:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install minicoder and its sandbox
        env:
          URL: ${{ vars.MINICODER_URL }}
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          npm install --global --install-links --allow-git=all "git+$URL"
      - name: Work until the tests pass
        # The task goes through a variable, so that the shell never reads it as code.
        env:
          TASK: ${{ inputs.task }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          printenv TASK | minicoder -p --until "npm test" --max-budget-usd 5 --timeout 1500
          git add --all
          git diff --cached --binary "$GITHUB_SHA" > "$RUNNER_TEMP/change.patch"
      - uses: actions/upload-artifact@v4
        with:
          name: change
          path: ${{ runner.temp }}/change.patch
