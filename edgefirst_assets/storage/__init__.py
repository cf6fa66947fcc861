"""Files in the store: publishing, locks, stamps, Arrow tables, LMDB, hashes and the memo."""
