"""Files in the store: publishing, stamps, Arrow tables, LMDB, hashes and remembered work."""
