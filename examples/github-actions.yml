# Copy this to .github/workflows/dataforge.yml in a repository of migrations or dbt models.
#
# Variables: DATAHUB_GMS_URL, and DATAFORGE_SOURCE, the git URL to build dataforge from.
# Secret: DATAHUB_GMS_TOKEN, which needs only to read.
name: dataforge

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

# Two runs at once could each post a comment.
concurrency:
  group: dataforge-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  impact:
    # A fork's pull request gets no secrets. The webhook of `dataforge watch` covers those.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    env:
      DATAHUB_GMS_URL: ${{ vars.DATAHUB_GMS_URL }}
      DATAFORGE_SOURCE: ${{ vars.DATAFORGE_SOURCE }}
      RANGE: ${{ github.event.pull_request.base.sha }}..${{ github.event.pull_request.head.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - id: source
        run: echo "commit=$(git ls-remote "$DATAFORGE_SOURCE" HEAD | cut -f1)" >> "$GITHUB_OUTPUT"
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: ~/.cargo/bin/dataforge
          key: dataforge-${{ runner.os }}-${{ steps.source.outputs.commit }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$DATAFORGE_SOURCE" --rev "$COMMIT" dataforge
        env:
          COMMIT: ${{ steps.source.outputs.commit }}
      - if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ~/.cargo/bin/dataforge
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: What this would break
        run: dataforge impact --git "$RANGE" --comment "$PULL"
        env:
          PULL: ${{ github.event.pull_request.number }}
          DATAHUB_GMS_TOKEN: ${{ secrets.DATAHUB_GMS_TOKEN }}
          GITHUB_TOKEN: ${{ github.token }}

      - name: Docs that this would make stale
        if: ${{ !cancelled() && hashFiles('dataforge.lock') != '' }}
        run: dataforge docs ci --git "$RANGE"
        env:
          DATAHUB_GMS_TOKEN: ${{ secrets.DATAHUB_GMS_TOKEN }}
