"""The pages of report.html, and their charts."""
