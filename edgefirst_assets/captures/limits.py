"""What a session may hold, set well above real use. The limit on pixels is in imaging.headers."""

MAX_IMAGE_BYTES = 1 << 30
MAX_LABEL_BYTES = 4 << 30
MAX_FOLDER_DEPTH = 32
MAX_EXPANSION = 200  # of an archive that unpacks to more than FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 64 << 20
MAX_SEQUENCE_FRAMES = 10_000_000
