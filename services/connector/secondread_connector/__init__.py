"""Joins a laboratory to the gateway: HL7 v2 orders and results, and slides as they are scanned."""
