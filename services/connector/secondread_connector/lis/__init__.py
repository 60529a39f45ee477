"""The laboratory information system, over HL7 v2 and MLLP."""
