# Fails an agent's pull request unless its head is the commit that a signed receipt proves. Make it a required check.
name: Merge gate
on: pull_request

permissions: {}

jobs:
  gate:
    if: startsWith(github.head_ref, 'jern/')
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # for the attempt's artifact
    steps:
      - uses: your-org/jern-runner@main
        with:
          mode: gate
          require: proven
          public-key: ${{ vars.JERN_RECEIPT_PUBLIC_KEY }}
