"""Cases as store records: orders, slides across jobs, issued results, sign-out and the worklist."""
