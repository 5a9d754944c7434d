site_name: mrclab
use_directory_urls: false  # so that the site opens from a disk
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}  # highlight.js would be fetched
plugins: []
hooks: [scripts/mkdocs_hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - README.md
  - docs/README.md
  - docs/tutorial.md
  - How to:
      - docs/scenarios.md
      - docs/traffic.md
      - docs/faults.md
      - docs/jobs.md
      - docs/import.md
      - docs/report.md
      - docs/sweep.md
      - docs/diagnose.md
      - docs/check.md
      - docs/soak.md
      - docs/programs.md
      - docs/verbs.md
      - docs/collectives.md
      - docs/plugins.md
      - docs/cocotb.md
      - docs/mininet.md
      - docs/fpga.md
      - docs/board.md
      - docs/integration.md
  - Reference:
      - docs/reference/keys.md
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/reference/results.md
      - docs/reference/rules.md
      - docs/reference/registers.md
      - docs/reference/diagrams.md
      - docs/results-format.md
      - docs/nic-interface.md
      - docs/conformance.md
      - docs/performance.md
      - docs/results.md
  - How it works:
      - docs/architecture.md
      - docs/requester.md
      - docs/scoreboard.md
      - docs/paths.md
      - docs/responder.md
      - docs/switch.md
      - docs/kernel.md
      - docs/testing.md
      - docs/formal.md
  - The project:
      - CONTRIBUTING.md
      - CHANGELOG.md
