"""The LMDB cache: its layout, its writer, and the dataset that reads it."""
