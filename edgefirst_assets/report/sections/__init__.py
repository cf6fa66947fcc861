"""What each part of the report shows."""
