"""The web pages for pathologists. They use only the gateway's public API."""
