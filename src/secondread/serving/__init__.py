"""What the five servers share: stage caching, errors, credentials, metrics and logs."""
