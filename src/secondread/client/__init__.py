"""The client: parses what users have into messages, and calls the gateway."""
