"""The public API: jobs, the pipeline and reports."""
