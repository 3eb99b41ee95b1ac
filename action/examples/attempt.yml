# Gives an issue to an agent when somebody adds the label `agent`, or a task when somebody starts this by hand.
name: Agent
on:
  issues:
    types: [labeled]
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true

permissions: {}

jobs:
  attempt:
    if: github.event_name == 'workflow_dispatch' || github.event.label.name == 'agent'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write # to push the branch
      pull-requests: write
      checks: write # for the receipt
      issues: read
    steps:
      - run: npm install --global @anthropic-ai/claude-code
      - id: jern
        uses: your-org/jern-runner@main
        with:
          issue: ${{ github.event.issue.number }}
          task: ${{ inputs.task }}
          agent: claude
          draft: unless-proven
          receipt-signing-key: ${{ secrets.JERN_RECEIPT_KEY }}
          gateway-key: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always()
        run: echo "Outcome $OUTCOME, verdict $VERDICT, pull request $PULL_REQUEST"
        env:
          OUTCOME: ${{ steps.jern.outputs.outcome }}
          VERDICT: ${{ steps.jern.outputs.verdict }}
          PULL_REQUEST: ${{ steps.jern.outputs.pull-request }}
