"""Read sessions and imported predictions from an S3 bucket."""
