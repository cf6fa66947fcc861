"""Threads, worker processes, time limits and interrupts."""
