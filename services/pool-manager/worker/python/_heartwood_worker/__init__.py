"""The Python side of a pool's worker. It does not import `heartwood`, whose version may differ."""
