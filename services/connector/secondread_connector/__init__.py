"""HL7 and scanners. It uses only the gateway's public API."""
