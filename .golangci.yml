version: "2"

run:
  # Each checkout has a cache of its own, so another run on the machine is no reason to fail.
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    misspell:
      ignore-rules: [lenght, commandes, mosquitto] # a typo, a French word and a client, in tests
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
