"""The report as HTML, Markdown and JUnit, and the previews for the Dagster UI."""
