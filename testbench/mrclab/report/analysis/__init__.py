"""What a finished run tells: paths, links and flows, likely causes, alerts and exports (docs/report.md)."""
