"""What each command does. The `cli` package parses arguments and prints the results."""
