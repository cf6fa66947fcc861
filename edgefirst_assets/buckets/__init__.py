"""Sessions and imported results in an S3 bucket."""
