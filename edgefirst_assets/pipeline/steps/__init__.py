"""The declaration of each output. A step imports its builder when it builds, which keeps planning light."""
