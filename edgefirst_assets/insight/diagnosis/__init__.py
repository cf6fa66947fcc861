"""Why one model scores less than another."""
