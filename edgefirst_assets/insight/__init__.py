"""What can be said without labels, and about them: profiles, drift, frames to label, suspect labels."""
