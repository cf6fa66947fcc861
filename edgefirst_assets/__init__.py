"""Camera sessions in; annotation tables, LMDB caches and a ship-or-block verdict out."""
