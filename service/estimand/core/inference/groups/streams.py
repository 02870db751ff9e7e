"""A random stream for each group, so that its answer does not depend on the other groups."""

from hashlib import blake2b


def own_seed(seed: int, label: str) -> int:
    digest = blake2b(f"{seed}:{label}".encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(digest)
