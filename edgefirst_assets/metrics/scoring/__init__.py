"""One session's match records, for every task."""
