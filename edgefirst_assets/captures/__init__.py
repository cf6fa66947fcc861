"""Sessions as people bring them: discovery, fingerprints, frames, labels and findings."""
