"""Bad input for the Critterbot's parsers."""


def malformed(rng, sound):
    """Endless near misses of one sound frame, and plain noise. Each ends with a zero, and none holds a frame."""
    inner = sound.strip(b"\0")
    while True:
        noise = rng.bytes(600)
        for how, at, size, byte in rng.integers(0, [8, len(inner), 300, 255], (256, 4)).tolist():
            some = noise[size : 2 * size]
            candidate = (
                inner[:at],
                inner[at + 1 :],
                inner[:at] + inner[at + 1 :],
                inner[:at] + bytes([inner[at] ^ (byte + 1)]) + inner[at + 1 :],
                inner[:at] + some[: 1 + byte % 8] + inner[at:],
                inner + some.replace(b"\0", b"\1"),
                bytes([byte + 1]) * size,
                some,
            )[how]
            if inner not in candidate.split(b"\0"):
                yield candidate + b"\0"
