"""Read capture sessions: their discovery, fingerprints, frames, labels and findings."""
