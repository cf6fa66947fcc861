"""The steps, their status and their execution, without Dagster. Planning imports no array library."""
