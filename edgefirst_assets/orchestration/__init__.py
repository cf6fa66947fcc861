"""Assets, checks, IO managers, the sensor and the schedule: the only code that knows Dagster."""
