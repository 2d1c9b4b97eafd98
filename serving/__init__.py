"""From an export to an endpoint: validation and push, servers and the client."""
