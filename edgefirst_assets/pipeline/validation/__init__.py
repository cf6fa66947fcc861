"""The last step: pool the sessions, judge the gate, and publish the metrics and reports."""
