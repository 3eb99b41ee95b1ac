name: jern-runner
description: Run a coding agent confined and open a pull request with its receipt, or hold a pull request to its receipt.

inputs:
  mode:
    description: "`attempt` runs an agent. `gate` checks that a commit is the one that a signed receipt covers."
    default: attempt
  task:
    description: What the agent is to do.
  issue:
    description: The number of an issue, whose title and text are the task or are added to it.
  agent:
    description: claude, codex, opencode or jern. An earlier step installs it.
  model:
    description: The only model that the agent may call.
  gateway-key:
    description: The key for the model's provider. The agent never sees it.
  gateway-url:
    description: Where model calls go. For claude and codex, the default is their provider.
  profile:
    description: "`open`, or a file in the baseline's format, in place of the repository's baseline."
  spec:
    description: A spec's file, for all that has no input here. An input wins over it.
  token:
    description: The token that fetches, pushes and calls the API.
    default: ${{ github.token }}
  draft:
    description: "`true`, `false` or `unless-proven`."
  labels:
    description: Labels for the pull request, one a line.
  trusted-authors:
    description: Whose issues and comments the agent may read, with commas between. The default is OWNER, MEMBER, COLLABORATOR.
  author-name:
    description: The name in the commits.
  author-email:
    description: The address in the commits.
  commit-signing-key:
    description: A private SSH key, which signs the commits.
  receipt-signing-key:
    description: A private Ed25519 key in PEM, which signs the receipt. The gate needs that signature.
  require:
    description: "`proven` or `passing`. Any lesser verdict fails the step."
  public-key:
    description: For the gate, the public half of receipt-signing-key, in PEM.
  commit:
    description: For the gate, the commit to check. The default is the pull request's head.
    default: ${{ github.event.pull_request.head.sha || github.sha }}
  evidence:
    description: For the gate, a folder of evidence, in place of the attempt's artifact.
  wait:
    description: For the gate, how many seconds to wait for the attempt's artifact.
    default: "120"
  runner:
    description: The path of a jern-runner binary. Without one, it is built from this Action's own source.

outputs:
  outcome:
    description: The receipt's outcome.
    value: ${{ steps.work.outputs.outcome }}
  verdict:
    description: The receipt's verdict.
    value: ${{ steps.work.outputs.verdict }}
  pull-request:
    description: The pull request's number, if there is one.
    value: ${{ steps.work.outputs.pull-request }}
  pull-request-url:
    description: The pull request's URL, if there is one.
    value: ${{ steps.work.outputs.pull-request-url }}
  evidence:
    description: The folder that holds the evidence.
    value: ${{ steps.work.outputs.evidence }}

# No `run` holds an expression: an input reaches the scripts as a variable, and so never as code.
runs:
  using: composite
  steps:
    - id: install
      name: Install jern-runner
      shell: bash
      run: '"$ACTION_PATH/action/install"'
      env:
        ACTION_PATH: ${{ github.action_path }}
        INPUT_RUNNER: ${{ inputs.runner }}

    - id: work
      name: Run jern-runner
      shell: bash
      run: exec python3 -B -E "$ACTION_PATH/action/main.py"
      env:
        ACTION_PATH: ${{ github.action_path }}
        JERN_RUNNER: ${{ steps.install.outputs.runner }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_TASK: ${{ inputs.task }}
        INPUT_ISSUE: ${{ inputs.issue }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_GATEWAY_KEY: ${{ inputs.gateway-key }}
        INPUT_GATEWAY_URL: ${{ inputs.gateway-url }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SPEC: ${{ inputs.spec }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_DRAFT: ${{ inputs.draft }}
        INPUT_LABELS: ${{ inputs.labels }}
        INPUT_TRUSTED_AUTHORS: ${{ inputs.trusted-authors }}
        INPUT_AUTHOR_NAME: ${{ inputs.author-name }}
        INPUT_AUTHOR_EMAIL: ${{ inputs.author-email }}
        INPUT_COMMIT_SIGNING_KEY: ${{ inputs.commit-signing-key }}
        INPUT_RECEIPT_SIGNING_KEY: ${{ inputs.receipt-signing-key }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_PUBLIC_KEY: ${{ inputs.public-key }}
        INPUT_COMMIT: ${{ inputs.commit }}
        INPUT_EVIDENCE: ${{ inputs.evidence }}
        INPUT_WAIT: ${{ inputs.wait }}

    - name: Keep the evidence
      if: always() && steps.work.outputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.work.outputs.artifact }}
        path: ${{ steps.work.outputs.evidence }}
