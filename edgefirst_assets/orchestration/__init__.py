"""Assets, checks, IO managers, the sensor and the schedule. Only this package imports Dagster."""
