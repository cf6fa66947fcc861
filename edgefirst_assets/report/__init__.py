"""The report, the pull request summary, the JUnit file and the pictures for the Dagster UI."""
