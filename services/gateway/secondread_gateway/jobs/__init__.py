"""Jobs as store records: queueing, leases, completions, deletion and retention."""
