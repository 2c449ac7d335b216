"""Network settings that all of our HTTP clients share."""

_LOOPBACK_HOSTS = (
    "*localhost",
    "localhost.",
    "127.0.0.0/8",
    "0.0.0.0",
    "[::1]/128",
    "[::]",
    "[::ffff:127.0.0.0]/104",
)

# Give this as an httpx client's `mounts`. A request to this machine then ignores HTTP_PROXY and
# the system's proxy, which would otherwise receive rows that were meant to stay here.
NO_PROXY_FOR_LOOPBACK = dict.fromkeys(f"all://{host}" for host in _LOOPBACK_HOSTS)
