# Defaults for every agent. docs/app-format.md lists the keys.
timeout: 120
